// What the watcher needs of NVML's interface. tests/abi checks it against nvml.h.
#pragma once

namespace ranktrace::watcher::nvml {

inline constexpr int kSuccess = 0;
inline constexpr int kTimeout = 10;
inline constexpr unsigned long long kXidEvents = 8;

struct Event {
  void* device;
  unsigned long long type;
  unsigned long long data;
  unsigned gpu_instance;
  unsigned compute_instance;
};

#define RANKTRACE_NVML_FUNCTIONS(FUNCTION)                                           \
  FUNCTION(initialize, nvmlInit_v2, ())                                              \
  FUNCTION(find_device, nvmlDeviceGetHandleByPciBusId_v2, (const char*, void**))     \
  FUNCTION(create_set, nvmlEventSetCreate, (void**))                                 \
  FUNCTION(add_to_set, nvmlDeviceRegisterEvents, (void*, unsigned long long, void*)) \
  FUNCTION(wait, nvmlEventSetWait_v2, (void*, Event*, unsigned))

}  // namespace ranktrace::watcher::nvml
