add_library(ranktrace_report STATIC
  html/cells.cpp
  html/heat_map.cpp
  html/operation_maps.cpp
  html/page.cpp
  html/page_data.cpp
  html/wait_graph.cpp
  json/json.cpp
  text/places.cpp
  text/printable.cpp
  text/quote.cpp
  text/report_text.cpp
  text/styled.cpp
  text/trace_text.cpp
  timeline/clocks.cpp
  timeline/lanes.cpp
  timeline/trace.cpp
  verdict/bystanders.cpp
  verdict/explain.cpp
  verdict/gpu_report.cpp
  verdict/hang_report.cpp
  verdict/rank_report.cpp
  verdict/sides.cpp
  verdict/slowdown.cpp
  verdict/steps.cpp
  verdict/swallowed_report.cpp
  verdict/throws.cpp
  verdict/verdict.cpp
  words/advice.cpp
  words/calls.cpp
  words/findings.cpp
  words/gaps.cpp
  words/gpus.cpp
  words/rows.cpp
  words/slowness.cpp
  words/values.cpp
  words/words.cpp)
ranktrace_compile_by_folder(ranktrace_report)
target_link_libraries(ranktrace_report PUBLIC ranktrace_analysis PRIVATE nlohmann_json::nlohmann_json)

# A page's policy names each script that may run by its SHA-256, in base64.
function(ranktrace_script_source variable file)
  set(alphabet ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/)
  file(SHA256 ${file} hex)
  set(digest "")
  foreach(bit RANGE 0 252 6)
    math(EXPR start "${bit} / 4")
    string(SUBSTRING ${hex}0 ${start} 2 digits)
    math(EXPR index "(0x${digits} >> (2 - ${bit} % 4)) & 63")
    string(SUBSTRING ${alphabet} ${index} 1 letter)
    string(APPEND digest ${letter})
  endforeach()
  set(${variable} "'sha256-${digest}='" PARENT_SCOPE)
endfunction()

set(assets ${CMAKE_CURRENT_SOURCE_DIR}/html/assets)
set(scripts parts.js verdict.js time.js maps.js waits.js stacks.js main.js)
ranktrace_embed(${PROJECT_BINARY_DIR}/generated/page_assets.h kPageAssets ${assets}
  page.css ${scripts})
set(sources "")
foreach(script IN LISTS scripts)
  ranktrace_script_source(source ${assets}/${script})
  string(APPEND sources " ${source}")
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/page_policy.h CONTENT
  "#pragma once\ninline constexpr const char* kScriptSources = \"${sources}\";\n")
