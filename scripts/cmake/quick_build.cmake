# For builds that are only tested. Most of their time would go into compiling the same headers for
# every file. Called once the targets exist.
function(ranktrace_build_quickly)
  foreach(target ranktrace ranktrace_cuda ranktrace_plugin)
    target_precompile_headers(${target} PRIVATE <algorithm> <array> <atomic> <optional> <span>
      <string_view>)
  endforeach()
  # These builds are seldom repeated after an edit, so each library is one unit.
  set_target_properties(ranktrace_analysis ranktrace_report ranktrace_watcher ranktrace_cli PROPERTIES
    UNITY_BUILD_MODE BATCH UNITY_BUILD_BATCH_SIZE 0)
  # Code that is not optimized refers to libstdc++, which only a sanitized library may need.
  if(NOT RANKTRACE_SANITIZERS)
    foreach(target ranktrace ranktrace_common ranktrace_cuda ranktrace_plugin ranktrace_record)
      target_compile_options(${target} PRIVATE -O2)
    endforeach()
  endif()
endfunction()

cmake_language(DEFER CALL ranktrace_build_quickly)
