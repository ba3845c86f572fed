add_library(ranktrace_cuda OBJECT
  completion.cpp
  cupti.cpp
  devices.cpp
  driver.cpp
  failures.cpp
  launch_hooks.cpp
  launches.cpp
  modes.cpp
  runtime_call.cpp
  runtime_hooks.cpp
  value_checks.cpp)
target_link_libraries(ranktrace_cuda PUBLIC ranktrace_plugin)
ranktrace_runs_in_rank(ranktrace_cuda)
