// What the watcher needs of NVML's interface. tests/abi checks it against nvml.h.
#pragma once

namespace ranktrace::watcher::nvml {

inline constexpr int kSuccess = 0;
inline constexpr int kTimeout = 10;
inline constexpr unsigned long long kXidEvents = 8;
inline constexpr int kProcessorClock = 1;
inline constexpr int kDieSensor = 0;
inline constexpr int kCorrected = 0;
inline constexpr int kUncorrected = 1;
inline constexpr int kSinceDriverLoad = 0;

struct Event {
  void* device;
  unsigned long long type;
  unsigned long long data;
  unsigned gpu_instance;
  unsigned compute_instance;
};

#define RANKTRACE_NVML_FUNCTIONS(FUNCTION)                                                        \
  FUNCTION(initialize, nvmlInit_v2, ())                                                           \
  FUNCTION(find_device, nvmlDeviceGetHandleByPciBusId_v2, (const char*, void**))                  \
  FUNCTION(create_set, nvmlEventSetCreate, (void**))                                              \
  FUNCTION(add_to_set, nvmlDeviceRegisterEvents, (void*, unsigned long long, void*))              \
  FUNCTION(wait, nvmlEventSetWait_v2, (void*, Event*, unsigned))                                  \
  FUNCTION(clock_limits, nvmlDeviceGetCurrentClocksThrottleReasons, (void*, unsigned long long*)) \
  FUNCTION(clock, nvmlDeviceGetClockInfo, (void*, int, unsigned*))                                \
  FUNCTION(top_clock, nvmlDeviceGetMaxClockInfo, (void*, int, unsigned*))                         \
  FUNCTION(temperature, nvmlDeviceGetTemperature, (void*, int, unsigned*))                        \
  FUNCTION(ecc_errors, nvmlDeviceGetTotalEccErrors, (void*, int, int, unsigned long long*))

}  // namespace ranktrace::watcher::nvml
