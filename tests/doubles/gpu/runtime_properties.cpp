// Test double of libcudart: a device's properties, whose layout changes with each major version.
#include <cstddef>

#include "machine.h"
#include "runtime.h"

namespace runtime {
namespace {

// NOLINTBEGIN(readability-identifier-naming): driver_types.h names the fields.
// The fields of CUDA 12's cudaDeviceProp that are set here.
struct Properties12 {
  char name[256];
  cudaUUID_t uuid;
  char before_memory[16];
  size_t totalGlobalMem;
  size_t sharedMemPerBlock;
  int regsPerBlock;
  int warpSize;
  char before_threads[8];
  int maxThreadsPerBlock;
  int maxThreadsDim[3];
  int maxGridSize[3];
  char before_major[12];
  int major;
  char before_count[24];
  int multiProcessorCount;
  char before_bus[192];
  int pciBusID;
  char before_resident_threads[36];
  int maxThreadsPerMultiProcessor;
  char before_shared_memory[12];
  size_t sharedMemPerMultiprocessor;
  int regsPerMultiprocessor;
  char before_opt_in[44];
  size_t sharedMemPerBlockOptin;
  char before_blocks[8];
  int maxBlocksPerMultiProcessor;
  char rest[316];
};
// NOLINTEND(readability-identifier-naming)
static_assert(sizeof(Properties12) == 1032);

template <typename Properties>
cudaError_t identify(Properties& properties, int device) {
  std::snprintf(properties.name, sizeof properties.name, "%s", gpu::kDeviceName);
  return without_context(DRIVER(cuDeviceGetUuid), &properties.uuid, device);
}

template <typename Properties>
cudaError_t describe(Properties& properties, int device) {
  properties = {};
  properties.totalGlobalMem = gpu::kMemoryBytes;
  properties.major = gpu::kComputeMajor;
  properties.multiProcessorCount = gpu::kMultiprocessors;
  properties.warpSize = gpu::kWarpThreads;
  properties.maxThreadsPerBlock = gpu::kBlockThreads;
  properties.maxThreadsPerMultiProcessor = gpu::kMultiprocessorThreads;
  properties.maxBlocksPerMultiProcessor = 32;
  properties.regsPerBlock = properties.regsPerMultiprocessor = gpu::kRegisters;
  properties.sharedMemPerBlock = properties.sharedMemPerBlockOptin = gpu::kSharedBytes;
  properties.sharedMemPerMultiprocessor = gpu::kSharedBytes;
  for (int& threads : properties.maxThreadsDim) threads = gpu::kBlockThreads;
  for (int& blocks : properties.maxGridSize) blocks = 65535;
  const cudaError_t error =
      cudaDeviceGetAttribute(&properties.pciBusID, cudaDevAttrPciBusId, device);
  return error == cudaSuccess ? identify(properties, device) : error;
}

}  // namespace
}  // namespace runtime

// CUDA 11 has only the first two fields in common with the header's.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if constexpr (SIMULATED_RUNTIME_MAJOR == CUDART_VERSION / 1000) {
    return runtime::describe(*properties, device);
  }
  return runtime::identify(*properties, device);
}

#if SIMULATED_RUNTIME_MAJOR == 12
extern "C" cudaError_t cudaGetDeviceProperties_v2(void* properties, int device) {
  return runtime::describe(*static_cast<runtime::Properties12*>(properties), device);
}
#endif
