# Builds with the sanitizers in RANKTRACE_SANITIZERS, whose runtime the plugin then needs. Nothing is
# optimized, since compiling takes longer than the tests do.
add_compile_options(-fsanitize=${RANKTRACE_SANITIZERS} -fno-sanitize-recover=all -g1
  -fno-omit-frame-pointer)
add_link_options(-fsanitize=${RANKTRACE_SANITIZERS})

# Called once the targets exist.
function(ranktrace_fit_targets_to_sanitizers)
  # Code that is not optimized refers to libstdc++.
  target_link_libraries(ranktrace PRIVATE stdc++)

  # These run while a sanitizer sets itself or a new thread up.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/collectives/symbol_lookup.cpp ${PROJECT_SOURCE_DIR}/plugin/binding/lookup.cpp
    ${PROJECT_SOURCE_DIR}/plugin/binding/sanitizers.cpp ${PROJECT_SOURCE_DIR}/plugin/failures/signal_stack.cpp
    ${PROJECT_SOURCE_DIR}/plugin/binding/module_start.cpp ${PROJECT_SOURCE_DIR}/plugin/stacks/side_stack.cpp
    TARGET_DIRECTORY ranktrace ranktrace_plugin
    PROPERTIES COMPILE_OPTIONS "-O1;-fno-sanitize=all" SKIP_PRECOMPILE_HEADERS ON)
  target_compile_definitions(ranktrace_plugin PRIVATE RANKTRACE_IS_SANITIZED)
  # The checks at each use of a pointer take a third of the time to compile. They are kept for the
  # code that runs in a rank or decodes records.
  foreach(target ranktrace_cli ranktrace_report ranktrace_watcher unit_tests fuzz)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -fno-sanitize=null,alignment,vptr,pointer-overflow)
    endif()
  endforeach()
  # Nearly all of this is CLI11.
  set_source_files_properties(${PROJECT_SOURCE_DIR}/cli/main.cpp TARGET_DIRECTORY ranktrace_command
    PROPERTIES COMPILE_OPTIONS "-g0;-fno-sanitize=all")
endfunction()

cmake_language(DEFER CALL ranktrace_fit_targets_to_sanitizers)
