// Test double of libcuda: the devices that this process can see.
#include <algorithm>
#include <numeric>
#include <sstream>

#include "core.h"

namespace gpu {
namespace {

// As in the real driver, the list ends at its first invalid entry.
std::vector<int> read_visible_devices() {
  const char* setting = std::getenv("CUDA_VISIBLE_DEVICES");
  std::vector<int> indices;
  if (!setting) {
    indices.resize(kDevices);
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
  }
  std::istringstream list(setting);
  for (int index = 0; list >> index && index >= 0 && index < kDevices; list.ignore()) {
    indices.push_back(index);
  }
  return indices;
}

const std::vector<int>& visible_devices() {
  static const auto& indices = *new std::vector(read_visible_devices());
  return indices;
}

}  // namespace

int machine_index(CUdevice device) {
  require(static_cast<size_t>(device) < visible_devices().size(), CUDA_ERROR_INVALID_DEVICE,
          "there is no such device");
  return visible_devices()[device];
}

}  // namespace gpu

CUresult cuDeviceGetCount(int* count) {
  return gpu::call(__func__, [&] {
    *count = static_cast<int>(gpu::visible_devices().size());
    gpu::require(*count > 0, CUDA_ERROR_NO_DEVICE, "no device is visible");
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return gpu::call(__func__, [&] {
    gpu::machine_index(ordinal);
    *device = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return gpu::call(__func__, [&] {
    gpu::machine_index(device);
    std::snprintf(name, size, "%s", gpu::kDeviceName);
  });
}

CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) {
  return gpu::call(__func__, [&] {
    std::snprintf(id, size, "%s", gpu::bus_id(gpu::machine_index(device)).c_str());
  });
}

CUresult cuDeviceGetByPCIBusId(CUdevice* device, const char* id) {
  return gpu::call(__func__, [&] {
    const auto& visible = gpu::visible_devices();
    const auto found = std::find(visible.begin(), visible.end(), gpu::index_of_bus_id(id));
    gpu::require(found != visible.end(), CUDA_ERROR_INVALID_DEVICE, "no device has this bus id");
    *device = static_cast<CUdevice>(found - visible.begin());
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return gpu::call(__func__, [&] {
    const int index = gpu::machine_index(device);
    switch (attribute) {
      case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = gpu::kComputeMajor; break;
      case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: *value = gpu::kFirstBus + index; break;
      case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = gpu::kMultiprocessors; break;
      case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = gpu::kWarpThreads; break;
      case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = gpu::kBlockThreads; break;
      case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: *value = gpu::kRegisters; break;
      case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = gpu::kSharedBytes; break;
      default: *value = 0;
    }
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return gpu::call(__func__, [&] { *uuid = gpu::uuid(gpu::machine_index(device)); });
}

#undef cuDeviceGetUuid
extern "C" CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return cuDeviceGetUuid_v2(uuid, device);
}
