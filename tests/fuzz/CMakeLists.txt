add_executable(fuzz
  dumps.cpp
  main.cpp
  packs.cpp
  random.cpp
  random_job.cpp
  records.cpp
  texts.cpp
  ${PROJECT_SOURCE_DIR}/plugin/python/line_table.cpp)
ranktrace_compile_by_folder(fuzz)
target_link_libraries(fuzz PRIVATE ranktrace_cli)
