# A simulated GPU: test doubles of the driver, the runtime, cuBLAS and NVML, under their real names.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/doubles/gpu)
# NVIDIA's declarations carry no visibility, so version scripts choose the exports.
set(CMAKE_CXX_VISIBILITY_PRESET default)

function(add_gpu_double target file version_node exports)
  add_library(${target} SHARED ${ARGN})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "${version_node} { global: ${exports}; local: *; };\n")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} PREFIX "" SUFFIX ""
                                             LINK_DEPENDS ${script})
  # A preload must not see a library's calls to itself, and stream threads outlive a dlclose.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${script},-Bsymbolic-functions,--no-undefined,-z,nodelete)
  target_link_libraries(${target} PRIVATE nvidia_headers pthread ${CMAKE_DL_LIBS})
  ranktrace_compile_by_folder(${target})
endfunction()

set(cuda_not_supported 801)
set(cublas_not_supported 15)

add_gpu_double(simulated_cuda libcuda.so.1 "" "cu*; simulated_*"
  capture.cpp contexts.cpp core.cpp devices.cpp entry_points.cpp events.cpp graphs.cpp kernels.cpp
  memory.cpp nccl_kernel.cpp streams.cpp)
target_include_directories(simulated_cuda PRIVATE ${PROJECT_SOURCE_DIR})

# No wheel has the driver, so its functions come from its header.
get_target_property(folders nvidia_headers INTERFACE_INCLUDE_DIRECTORIES)
find_file(driver_header cuda.h HINTS ${folders} NO_CACHE REQUIRED)
execute_process(COMMAND ${CMAKE_C_COMPILER} -E ${driver_header} OUTPUT_VARIABLE declarations)
string(REGEX MATCHALL "CUresult +cu[A-Za-z0-9_]+" driver_functions "${declarations}")
list(TRANSFORM driver_functions REPLACE "CUresult +" "")
add_unsimulated_functions(simulated_cuda ${cuda_not_supported} ${driver_functions})

foreach(version 11.0 12 13)
  string(REGEX MATCH "^[0-9]+" major ${version})
  set(file libcudart.so.${version})
  add_gpu_double(simulated_cudart_${major} ${file} ${file} "cuda*; __cuda*"
    runtime.cpp runtime_graphs.cpp runtime_launch.cpp runtime_properties.cpp)
  target_compile_definitions(simulated_cudart_${major} PRIVATE SIMULATED_RUNTIME_MAJOR=${major})
  stand_in_for_wheels(simulated_cudart_${major} ${file} ${cuda_not_supported})
endforeach()

foreach(major 12 13)
  set(file libcublas.so.${major})
  add_gpu_double(simulated_cublas_${major} ${file} ${file} "cublas*" cublas.cpp)
  stand_in_for_wheels(simulated_cublas_${major} ${file} ${cublas_not_supported})
endforeach()

add_gpu_double(simulated_nvml libnvidia-ml.so.1 "" "nvml*" nvml.cpp)

# The tests compile their jobs against the same headers.
file(GENERATE OUTPUT ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/include-folders.txt
     CONTENT "$<JOIN:$<TARGET_PROPERTY:nvidia_headers,INTERFACE_INCLUDE_DIRECTORIES>,\n>\n")
