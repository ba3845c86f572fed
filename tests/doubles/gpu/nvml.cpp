// Test double of libnvidia-ml. Xid events arrive through a file, so any process can listen.
#define NVML_NO_UNVERSIONED_FUNC_DEFS  // NCCL 2.14 looks up the first versions' names.
#include <nvml.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "machine.h"

// NOLINTBEGIN(readability-identifier-naming): nvml.h names these types.
struct nvmlDevice_st {};
struct nvmlEventSet_st {
  // For each registered device, the first line of the file that is news.
  std::map<int, size_t> next_line;
};
// NOLINTEND(readability-identifier-naming)

namespace {

struct Xid {
  int device;
  unsigned long long number;
};

nvmlDevice_st devices[gpu::kDevices];
std::atomic<int> users = 0;

int index_of(nvmlDevice_t device) { return static_cast<int>(device - devices); }

nvmlReturn_t get_handle(int index, nvmlDevice_t* device) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  if (index < 0 || index >= gpu::kDevices) return NVML_ERROR_NOT_FOUND;
  *device = &devices[index];
  return NVML_SUCCESS;
}

nvmlReturn_t copy_text(const std::string& text, char* buffer, unsigned size) {
  if (text.size() >= size) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::snprintf(buffer, size, "%s", text.c_str());
  return NVML_SUCCESS;
}

std::vector<Xid> read_xids() {
  std::vector<Xid> xids;
  std::ifstream file(gpu::xid_file());
  for (Xid xid{}; file >> xid.device >> xid.number;) xids.push_back(xid);
  return xids;
}

bool take_event(nvmlEventSet_t set, nvmlEventData_t* event) {
  constexpr unsigned kNoInstance = 0xffffffff;
  const std::vector<Xid> xids = read_xids();
  for (size_t line = 0; line < xids.size(); ++line) {
    const auto [device, number] = xids[line];
    const auto next = set->next_line.find(device);
    if (next == set->next_line.end() || line < next->second) continue;
    next->second = line + 1;
    *event = {&devices[device], nvmlEventTypeXidCriticalError, number, kNoInstance, kNoInstance};
    return true;
  }
  return false;
}

// The rest of a setting that begins with this device's index.
std::optional<std::string> setting_for(nvmlDevice_t device, const char* variable) {
  const char* setting = std::getenv(variable);
  if (!setting || !*setting) return std::nullopt;
  char* rest = nullptr;
  if (std::strtol(setting, &rest, 10) != index_of(device)) return std::nullopt;
  return rest;
}

bool is_throttled(nvmlDevice_t device) {
  return setting_for(device, "SIMULATED_GPU_THROTTLED").has_value();
}

unsigned top_megahertz(nvmlClockType_t clock) { return clock == NVML_CLOCK_MEM ? 1593 : 1410; }

template <typename Value, typename Source>
nvmlReturn_t answer(nvmlDevice_t device, Value* result, Source value) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  if (!device || !result) return NVML_ERROR_INVALID_ARGUMENT;
  *result = value;
  return NVML_SUCCESS;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  ++users;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  --users;
  return NVML_SUCCESS;
}

const char* nvmlErrorString(nvmlReturn_t result) {
  return result == NVML_SUCCESS ? "Success" : "Simulated NVML error";
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion_v2(int* version) {
  *version = CUDA_VERSION;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  *count = gpu::kDevices;
  return users > 0 ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  return get_handle(static_cast<int>(index), device);
}
nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char* id, nvmlDevice_t* device) {
  return get_handle(gpu::index_of_bus_id(id), device);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  int index = 0;
  while (index < gpu::kDevices && gpu::uuid_text(index) != uuid) ++index;
  return get_handle(index, device);
}

nvmlReturn_t nvmlInit() { return nvmlInit_v2(); }
nvmlReturn_t nvmlDeviceGetCount(unsigned* count) { return nvmlDeviceGetCount_v2(count); }
nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  return nvmlDeviceGetHandleByIndex_v2(index, device);
}
nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char* id, nvmlDevice_t* device) {
  return nvmlDeviceGetHandleByPciBusId_v2(id, device);
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  *index = index_of(device);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned size) {
  return copy_text(gpu::uuid_text(index_of(device)), uuid, size);
}
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t /*device*/, char* name, unsigned size) {
  return copy_text(gpu::kDeviceName, name, size);
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t /*device*/, int* major, int* minor) {
  *major = gpu::kComputeMajor;
  *minor = 0;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long* reasons) {
  constexpr auto kTooHot =
      nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown;
  return answer(device, reasons, is_throttled(device) ? kTooHot : nvmlClocksEventReasonNone);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long* reasons) {
  return nvmlDeviceGetCurrentClocksEventReasons(device, reasons);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t clock,
                                       unsigned* megahertz) {
  return answer(device, megahertz, top_megahertz(clock));
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t clock,
                                    unsigned* megahertz) {
  const bool is_slowed = is_throttled(device) && clock != NVML_CLOCK_MEM;
  return answer(device, megahertz, is_slowed ? 210 : top_megahertz(clock));
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t /*sensor*/,
                                      unsigned* celsius) {
  return answer(device, celsius, is_throttled(device) ? 92 : 55);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                                         nvmlEccCounterType_t /*counter*/,
                                         unsigned long long* count) {
  unsigned long long corrected = 0;
  unsigned long long uncorrected = 0;
  const std::string counts = setting_for(device, "SIMULATED_GPU_ECC").value_or("");
  std::sscanf(counts.c_str(), ":%llu:%llu", &corrected, &uncorrected);
  return answer(device, count, type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? corrected : uncorrected);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t /*device*/, unsigned* /*count*/,
                                                  nvmlProcessInfo_v1_t* /*processes*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t /*device*/, nvmlDevice_t /*peer*/,
                                    nvmlGpuP2PCapsIndex_t /*capability*/,
                                    nvmlGpuP2PStatus_t* status) {
  *status = NVML_P2P_STATUS_NOT_SUPPORTED;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t /*device*/, unsigned /*link*/,
                                      nvmlEnableState_t* /*state*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}
nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t /*device*/, unsigned /*link*/,
                                              nvmlPciInfo_t* /*pci*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}
nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t /*device*/, unsigned /*link*/,
                                                 nvmlPciInfo_t* /*pci*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}
nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t /*device*/, unsigned /*link*/,
                                                 nvmlIntNvLinkDeviceType_t* /*type*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}
nvmlReturn_t nvmlDeviceGetNvLinkCapability(nvmlDevice_t /*device*/, unsigned /*link*/,
                                           nvmlNvLinkCapability_t /*capability*/,
                                           unsigned* /*result*/) {
  return NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  *set = new nvmlEventSet_st;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  delete set;
  return NVML_SUCCESS;
}

// As with the real library, what happened before this call is never delivered.
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types,
                                      nvmlEventSet_t set) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  if (!device || !set) return NVML_ERROR_INVALID_ARGUMENT;
  if (types & nvmlEventTypeXidCriticalError) {
    set->next_line.emplace(index_of(device), read_xids().size());
    const std::ofstream mark(gpu::listener_file(index_of(device)));
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* event, unsigned timeout_ms) {
  if (users == 0) return NVML_ERROR_UNINITIALIZED;
  if (!set || !event) return NVML_ERROR_INVALID_ARGUMENT;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(timeout_ms);
  while (!take_event(set, event)) {
    if (std::chrono::steady_clock::now() >= deadline) return NVML_ERROR_TIMEOUT;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return NVML_SUCCESS;
}
