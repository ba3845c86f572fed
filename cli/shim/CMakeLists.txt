add_executable(ranktrace_shim main.cpp)
set_target_properties(ranktrace_shim PROPERTIES OUTPUT_NAME ranktrace
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(ranktrace_shim PRIVATE RANKTRACE_VERSION="${PROJECT_VERSION}")
target_link_options(ranktrace_shim PRIVATE -static-libstdc++ -static-libgcc)
install(TARGETS ranktrace_shim RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
