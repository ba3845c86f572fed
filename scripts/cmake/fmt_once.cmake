# fmt's shared library would load a libstdc++, which the job's LD_LIBRARY_PATH may replace. Its
# header-only form is compiled anew for every file, which more than doubles the time of a build. So the
# release that is tested is compiled once, and any other takes the slow way.
if(fmt_VERSION MATCHES "^9\\.")
  add_library(ranktrace_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt_once.cpp)
  target_include_directories(ranktrace_fmt SYSTEM PUBLIC
    $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  add_library(ranktrace_fmt INTERFACE)
  target_link_libraries(ranktrace_fmt INTERFACE fmt::fmt-header-only)
endif()
