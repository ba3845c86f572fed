// Test double of libcudart: launches, and the functions that nvcc's generated code calls.
#include <mutex>
#include <unordered_map>

#include "machine.h"
#include "runtime.h"
#include "simulated.h"

namespace runtime {
namespace {

// torch registers tens of thousands of kernels and launches few, so they are loaded on first use.
struct Kernel {
  const char* name;
  CUfunction loaded = nullptr;
};

// By host stub, and by handle: a launch takes either.
auto& kernels = *new std::unordered_map<const void*, Kernel>;
std::mutex kernels_lock;

CUfunction find_kernel(const void* key) {
  const std::lock_guard held(kernels_lock);
  const auto found = kernels.find(key);
  if (found == kernels.end()) return nullptr;
  Kernel& kernel = found->second;
  if (!kernel.loaded) {
    kernel.loaded = DRIVER(simulated_kernel)(kernel.name);
    kernels[kernel.loaded] = kernel;
  }
  return kernel.loaded;
}

// What stood between <<< and >>>.
thread_local cudaLaunchConfig_t pushed;

}  // namespace
}  // namespace runtime

using runtime::in_context;
using runtime::note;
using runtime::per_thread;

extern "C" {

cudaError_t cudaLaunchKernel(const void* key, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  CUfunction kernel = runtime::find_kernel(key);
  if (!kernel) return note(cudaErrorInvalidDeviceFunction);
  const size_t threads = size_t{block.x} * block.y * block.z;
  if (!grid.x || !grid.y || !grid.z || threads == 0 || threads > gpu::kBlockThreads)
    return note(cudaErrorInvalidConfiguration);
  return in_context(DRIVER(cuLaunchKernel), kernel, grid.x, grid.y, grid.z, block.x, block.y,
                    block.z, shared_bytes, stream, arguments, nullptr);
}

cudaError_t cudaLaunchKernel_ptsz(const void* key, dim3 grid, dim3 block, void** arguments,
                                  size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(key, grid, block, arguments, shared_bytes, per_thread(stream));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* key,
                                void** arguments) {
  return cudaLaunchKernel(key, config->gridDim, config->blockDim, arguments,
                          config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaLaunchKernelExC_ptsz(const cudaLaunchConfig_t* config, const void* key,
                                     void** arguments) {
  return cudaLaunchKernel_ptsz(key, config->gridDim, config->blockDim, arguments,
                               config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return in_context(DRIVER(cuLaunchHostFunc), stream, function, data);
}

// Only fields that CUDA 11's shorter structure has too.
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*key*/) {
  attributes->sharedSizeBytes = attributes->constSizeBytes = attributes->localSizeBytes = 0;
  attributes->maxThreadsPerBlock = gpu::kBlockThreads;
  attributes->numRegs = 32;
  attributes->ptxVersion = attributes->binaryVersion = 10 * gpu::kComputeMajor;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* /*key*/,
                                                                   int threads,
                                                                   size_t /*shared_bytes*/,
                                                                   unsigned /*flags*/) {
  if (threads <= 0) return note(cudaErrorInvalidValue);
  *blocks = gpu::kMultiprocessorThreads / threads;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* /*key*/, cudaFuncAttribute /*attribute*/,
                                 int /*value*/) {
  return cudaSuccess;
}

// The code that nvcc generates calls these names.

void** __cudaRegisterFatBinary(void* /*binary*/) {
  static void* handle = nullptr;
  return &handle;
}

void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
void __cudaUnregisterFatBinary(void** /*handle*/) {}
char __cudaInitModule(void** /*handle*/) { return 1; }
void __cudaRegisterVar(void** /*handle*/, char* /*on_host*/, char* /*on_device*/,
                       const char* /*name*/, int /*external*/, size_t /*size*/, int /*constant*/,
                       int /*global*/) {}

void __cudaRegisterFunction(void** /*handle*/, const char* stub, char* /*on_device*/,
                            const char* name, int /*thread_limit*/, uint3* /*thread*/,
                            uint3* /*block*/, dim3* /*block_size*/, dim3* /*grid_size*/,
                            int* /*warp_size*/) {
  const std::lock_guard held(runtime::kernels_lock);
  runtime::kernels[stub] = {name};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  runtime::pushed = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       void* stream) {
  *grid = runtime::pushed.gridDim;
  *block = runtime::pushed.blockDim;
  *shared_bytes = runtime::pushed.dynamicSmemBytes;
  *static_cast<cudaStream_t*>(stream) = runtime::pushed.stream;
  return cudaSuccess;
}

#if SIMULATED_RUNTIME_MAJOR >= 13

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = reinterpret_cast<cudaKernel_t>(runtime::find_kernel(stub));
  return note(*kernel ? cudaSuccess : cudaErrorInvalidDeviceFunction);
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t __cudaLaunchKernel_ptsz(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                                    size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel_ptsz(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaFuncGetName(const char** name, const void* key) {
  CUfunction kernel = runtime::find_kernel(key);
  return kernel ? in_context(DRIVER(cuFuncGetName), name, kernel)
                : note(cudaErrorInvalidDeviceFunction);
}

#endif
}
