# NVIDIA's headers, as the target nvidia_headers. Only the tests use them, and no NVIDIA library
# is ever linked. Sets RANKTRACE_HAS_NVIDIA_HEADERS.
add_library(nvidia_headers INTERFACE)

function(find_nvidia_headers)
  file(GLOB wheels ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../.venv/lib/python3*/site-packages/nvidia)
  list(TRANSFORM wheels APPEND /nccl/include OUTPUT_VARIABLE nccl_wheel)
  list(TRANSFORM wheels APPEND /cu13/include OUTPUT_VARIABLE cuda_wheels)
  set(toolkit ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda)
  set(suffixes include extras/CUPTI/include)

  # The order of the includes: a toolkit may hold an older nccl.h than the wheel's, and the wheels'
  # shared folder holds a second copy of the toolkit's headers.
  set(folders)
  set(missing)
  foreach(header nccl.h cuda.h cuda_runtime_api.h crt/host_defines.h cupti.h nvml.h)
    # Not cached: scripts/setup may install the wheels after the first configuration.
    unset(folder)
    find_path(folder ${header} HINTS ${nccl_wheel} ${toolkit} ${cuda_wheels}
              PATH_SUFFIXES ${suffixes} NO_CACHE)
    if(folder)
      file(REAL_PATH ${folder} folder)
      list(APPEND folders ${folder})
    else()
      list(APPEND missing ${header})
    endif()
  endforeach()

  if(missing)
    list(JOIN missing ", " missing)
    message(STATUS "NVIDIA headers not found (${missing}): leaving out the GPU test doubles and "
                   "the checks of ranktrace's declarations. ranktrace itself needs no CUDA toolkit.")
    set(RANKTRACE_HAS_NVIDIA_HEADERS FALSE PARENT_SCOPE)
    return()
  endif()
  list(REMOVE_DUPLICATES folders)
  target_include_directories(nvidia_headers SYSTEM INTERFACE ${folders})
  set(RANKTRACE_HAS_NVIDIA_HEADERS TRUE PARENT_SCOPE)
endfunction()

find_nvidia_headers()
