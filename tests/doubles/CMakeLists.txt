# Test doubles of NVIDIA's libraries, built on NVIDIA's headers. They never leave the tests.
include(wheels.cmake)

add_subdirectory(gpu)
add_subdirectory(nccl)
add_subdirectory(cupti)

# All that a job on the simulated GPU loads.
add_custom_target(simulator)
add_dependencies(simulator simulated_cuda simulated_cudart_11 simulated_cudart_12 simulated_cudart_13
  simulated_cublas_12 simulated_cublas_13 simulated_nvml nccl_double)
