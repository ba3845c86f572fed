add_library(ranktrace_record STATIC
  contents.cpp
  format_1.cpp
  image.cpp
  live/live_folder.cpp
  live/presumed_records.cpp
  live/shared_folder.cpp
  live/writer.cpp
  raw_memory.cpp
  saved_copy.cpp
  sections.cpp)
target_link_libraries(ranktrace_record PUBLIC ranktrace_common)
ranktrace_runs_in_rank(ranktrace_record)

# These allocate and throw, so a rank cannot link them.
add_library(ranktrace_bundle STATIC bundle/bundle.cpp bundle/pack.cpp)
target_link_libraries(ranktrace_bundle PUBLIC ranktrace_record PRIVATE PkgConfig::ZSTD)
