add_library(ranktrace_common STATIC
  adapter_cache.cpp files.cpp output.cpp ownership.cpp process.cpp scan.cpp settings.cpp)
target_include_directories(ranktrace_common PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(ranktrace_common SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
set_source_files_properties(adapter_cache.cpp PROPERTIES
  COMPILE_DEFINITIONS RANKTRACE_ADAPTER_DIGEST="${kAdapterSources_DIGEST}")
ranktrace_runs_in_rank(ranktrace_common)
