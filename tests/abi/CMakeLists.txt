# ranktrace's declarations against NVIDIA's headers. Nothing runs: a mismatch fails the build.
add_library(abi_checks OBJECT
  cuda_driver.cpp
  cuda_runtime.cpp
  cupti.cpp
  nccl.cpp
  nccl_profiler.cpp
  nvml.cpp)
target_include_directories(abi_checks PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(abi_checks PRIVATE nvidia_headers)
