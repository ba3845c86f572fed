// The CUDA runtime's hooks and error codes against its header.

// The header then declares each call's _ptsz or _ptds twin, and renames the plain call to it.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM
#include <cuda_runtime_api.h>

#include "common/gpu_errors.h"
#include "cuda/runtime_call.h"
#include "cuda/runtime_calls.h"
#include "shape.h"

// Only nvcc sees the declarations of these, in crt/device_functions.h.
cudaError_t __cudaGetKernel(cudaKernel_t*, const void*);
cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);
decltype(__cudaLaunchKernel) __cudaLaunchKernel_ptsz;

namespace ranktrace::abi {

using cuda::Dimensions;
using cuda::LaunchConfig;

CHECK_VALUE(cuda::kSuccess, cudaSuccess);
CHECK_VALUE(cuda::kRuntimeUnloading, cudaErrorCudartUnloading);
CHECK_VALUE(cuda::kNoDriver, cudaErrorInsufficientDriver);
CHECK_VALUE(cuda::kNotReady, cudaErrorNotReady);
CHECK_VALUE(cuda::kPeerAccessAlreadyEnabled, cudaErrorPeerAccessAlreadyEnabled);
CHECK_VALUE(common::kPeerMemoryError, cudaErrorContained);

template <>
constexpr bool kStandsFor<Dimensions, dim3> = true;
CHECK_FIELD(Dimensions, x, dim3, x);
CHECK_FIELD(Dimensions, y, dim3, y);
CHECK_FIELD(Dimensions, z, dim3, z);
static_assert(std::is_trivially_copyable_v<dim3>, "dim3 would not be passed in registers");

template <>
constexpr bool kStandsFor<LaunchConfig, cudaLaunchConfig_t> = true;
CHECK_FIELD(LaunchConfig, grid, cudaLaunchConfig_t, gridDim);
CHECK_FIELD(LaunchConfig, block, cudaLaunchConfig_t, blockDim);
CHECK_FIELD(LaunchConfig, shared_bytes, cudaLaunchConfig_t, dynamicSmemBytes);
CHECK_FIELD(LaunchConfig, stream, cudaLaunchConfig_t, stream);

template <const auto& kErrors, size_t kIndex = 0>
constexpr bool names_its_codes() {
  if constexpr (kIndex < kErrors.size()) {
    constexpr common::CudaError kError = kErrors[kIndex];
    static_assert(enumerator_name<static_cast<cudaError_t>(kError.code)>() == kError.name);
    return names_its_codes<kErrors, kIndex + 1>();
  }
  return true;
}
static_assert(names_its_codes<common::kStickyErrors>());
static_assert(names_its_codes<common::kOtherCudaErrors>());

template <typename... Parameters>
constexpr bool takes_words(cudaError_t (* /*function*/)(Parameters...)) {
  return sizeof...(Parameters) <= 8 &&
         ((std::is_pointer_v<Parameters> || has_shape<int, Parameters>() ||
           has_shape<size_t, Parameters>()) &&
          ...);
}

#define CHECK_CALL(symbol, name)                                                         \
  static_assert(takes_words(::symbol), name " does not fit the wrapper of eight words"); \
  static_assert(CHOSEN_NAME(symbol) == name, name " is not the header's name for this call");
#define CHECK_PLAIN(symbol, purpose) CHECK_CALL(symbol, #symbol)
#define CHECK_STREAM(symbol, purpose) CHECK_CALL(symbol, #symbol "_ptsz")
#define CHECK_COPY(symbol, purpose) CHECK_CALL(symbol, #symbol "_ptds")
RANKTRACE_RUNTIME_CALLS(CHECK_PLAIN, CHECK_STREAM, CHECK_COPY)

CHECK_FUNCTION(cudaDeviceReset, ());
static_assert(has_shape<const char*(int), decltype(cudaGetErrorString)>());
static_assert(has_shape<const char*(int), decltype(cudaGetErrorName)>());

}  // namespace ranktrace::abi

// Each hook becomes a check of its prototype.
#undef RANKTRACE_CUDA
#define RANKTRACE_CUDA(symbol, purpose, parameters, ...) \
  CHECK_FUNCTION(symbol, parameters);                    \
  KEEP_BODY(RuntimeCall, parameters, __VA_ARGS__)
#undef RANKTRACE_CUDA_OF_ANY_VERSION
#define RANKTRACE_CUDA_OF_ANY_VERSION(symbol, purpose, parameters, ...) \
  static_assert(abi::takes_words(::symbol));                            \
  KEEP_BODY(RuntimeCall, parameters, __VA_ARGS__)
#include "collectives/nccl/graph_hooks.cpp"  // NOLINT(bugprone-suspicious-include)
#include "cuda/launch_hooks.cpp"             // NOLINT(bugprone-suspicious-include)
