// Test double of libcublas. A product computes nothing, but is a kernel, launched through the
// driver as the real library's are. Each function declares only the parameters that it reads.
#include "driver_calls.h"
#include "simulated.h"

namespace {

constexpr int kSuccess = 0;
constexpr int kExecutionFailed = 13;

struct Handle {
  CUstream stream = nullptr;
  int math_mode = 0;
};

int multiply(const Handle* handle) {
  static CUfunction kernel = DRIVER(simulated_kernel)("gemm");
  const CUresult result =
      DRIVER(cuLaunchKernel)(kernel, 1, 1, 1, 1, 1, 1, 0, handle->stream, nullptr, nullptr);
  return result == CUDA_SUCCESS ? kSuccess : kExecutionFailed;
}

template <typename Value>
int assign(Value& place, Value value) {
  place = value;
  return kSuccess;
}

Handle* state_of(void* handle) { return static_cast<Handle*>(handle); }

}  // namespace

extern "C" {

int cublasCreate_v2(void** handle) { return assign<void*>(*handle, new Handle); }

int cublasDestroy_v2(void* handle) {
  delete state_of(handle);
  return kSuccess;
}

int cublasSetStream_v2(void* handle, CUstream stream) {
  return assign(state_of(handle)->stream, stream);
}
int cublasSetMathMode(void* handle, int mode) { return assign(state_of(handle)->math_mode, mode); }
int cublasGetMathMode(void* handle, int* mode) {
  return assign(*mode, state_of(handle)->math_mode);
}
int cublasSetWorkspace_v2() { return kSuccess; }

int cublasSgemm_v2(void* handle) { return multiply(state_of(handle)); }
int cublasDgemm_v2(void* handle) { return multiply(state_of(handle)); }
int cublasSgemv_v2(void* handle) { return multiply(state_of(handle)); }
int cublasSgemmEx(void* handle) { return multiply(state_of(handle)); }
int cublasSgemmStridedBatched(void* handle) { return multiply(state_of(handle)); }
int cublasGemmEx(void* handle) { return multiply(state_of(handle)); }
int cublasGemmStridedBatchedEx(void* handle) { return multiply(state_of(handle)); }
}
