// The CUDA runtime's launches, and the calls which prove that launches have finished.
#include "common/hash.h"
#include "cuda/launches.h"
#include "cuda/modes.h"
#include "cuda/runtime_call.h"

namespace ranktrace::cuda {
namespace {

using record::LaunchKind;

// nvcc 13 launches by a handle, which it has got for the host function once.
plugin::InternTable host_functions;

int get_kernel(const RuntimeCall& call, void** handle, const void* function) {
  const int result = call(handle, function);
  if (result == kSuccess) {
    host_functions.set(common::mix(0, *handle), reinterpret_cast<uintptr_t>(function));
  }
  return result;
}

const void* host_function_of(const void* handle) {
  return reinterpret_cast<const void*>(host_functions.find(common::mix(0, handle)));
}

int launched(const RuntimeCall& call, int result, const Launch& launch) {
  if (result == kSuccess && modes().runtime) note_launch(launch, call.caller());
  return result;
}

template <typename... Arguments>
int synchronize(const RuntimeCall& call, std::optional<uint64_t> stream, Arguments... arguments) {
  const uint64_t count = launch_count();
  const int result = call(arguments...);
  if (result == kSuccess) note_finished(count, stream);
  return result;
}

}  // namespace

#define RANKTRACE_KERNEL_LAUNCH(symbol, per_thread, function)                               \
  RANKTRACE_CUDA(symbol, launch,                                                            \
                 (const void* kernel, Dimensions grid, Dimensions block, void** arguments,  \
                  size_t shared_bytes, Stream stream),                                      \
                 launched(call, call(kernel, grid, block, arguments, shared_bytes, stream), \
                          {LaunchKind::kernel, stream_key(stream, per_thread), function}))

#define RANKTRACE_STREAM_HOOKS(suffix, per_thread)                                              \
  RANKTRACE_KERNEL_LAUNCH(cudaLaunchKernel##suffix, per_thread, kernel)                         \
  RANKTRACE_KERNEL_LAUNCH(cudaLaunchCooperativeKernel##suffix, per_thread, kernel)              \
  RANKTRACE_KERNEL_LAUNCH(__cudaLaunchKernel##suffix, per_thread, host_function_of(kernel))     \
  RANKTRACE_CUDA(                                                                               \
      cudaLaunchKernelExC##suffix, launch,                                                      \
      (const LaunchConfig* config, const void* kernel, void** arguments),                       \
      launched(call, call(config, kernel, arguments),                                           \
               {LaunchKind::kernel,                                                             \
                stream_key(config == nullptr ? nullptr : config->stream, per_thread), kernel})) \
  RANKTRACE_CUDA(cudaStreamSynchronize##suffix, setup, (Stream stream),                         \
                 synchronize(call, stream_key(stream, per_thread), stream))                     \
  RANKTRACE_CUDA(cudaStreamQuery##suffix, poll, (Stream stream),                                \
                 synchronize(call, stream_key(stream, per_thread), stream))

RANKTRACE_STREAM_HOOKS(, false)
RANKTRACE_STREAM_HOOKS(_ptsz, true)
RANKTRACE_CUDA(__cudaGetKernel, probe, (void** handle, const void* function),
               get_kernel(call, handle, function))
RANKTRACE_CUDA(cudaDeviceSynchronize, setup, (), synchronize(call, std::nullopt))

}  // namespace ranktrace::cuda
