// What the files of the test double of libcudart share. It is a front over the double of
// libcuda, whose error numbers are the runtime's too.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include "driver_calls.h"

namespace runtime {

// Keeps a failure as the thread's last error.
cudaError_t note(cudaError_t result);
inline cudaError_t note(CUresult result) { return note(static_cast<cudaError_t>(result)); }

// Gives the thread a context if it has none, as the runtime does at first use.
CUresult ensure_context();

template <typename... Parameters, typename... Arguments>
cudaError_t in_context(CUresult (*function)(Parameters...), Arguments... arguments) {
  const CUresult result = ensure_context();
  return note(result == CUDA_SUCCESS ? function(arguments...) : result);
}

template <typename... Parameters, typename... Arguments>
cudaError_t without_context(CUresult (*function)(Parameters...), Arguments... arguments) {
  DRIVER(cuInit)(0);
  return note(function(arguments...));
}

// What a null stream means to the functions whose names end in _ptsz.
inline cudaStream_t per_thread(cudaStream_t stream) {
  return stream ? stream : cudaStreamPerThread;
}

}  // namespace runtime
