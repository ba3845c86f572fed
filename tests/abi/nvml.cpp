// watcher/live/nvml_abi.h against NVML's header.

// The older names of two calls are those that every driver has.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include <nvml.h>

#include "common/gpu_errors.h"
#include "shape.h"
#include "watcher/live/nvml_abi.h"

namespace ranktrace::abi {

namespace nvml = watcher::nvml;
using nvml::Event;

CHECK_VALUE(nvml::kSuccess, NVML_SUCCESS);
CHECK_VALUE(nvml::kTimeout, NVML_ERROR_TIMEOUT);
CHECK_VALUE(nvml::kXidEvents, nvmlEventTypeXidCriticalError);
CHECK_VALUE(nvml::kProcessorClock, NVML_CLOCK_SM);
CHECK_VALUE(nvml::kDieSensor, NVML_TEMPERATURE_GPU);
CHECK_VALUE(nvml::kCorrected, NVML_MEMORY_ERROR_TYPE_CORRECTED);
CHECK_VALUE(nvml::kUncorrected, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
CHECK_VALUE(nvml::kSinceDriverLoad, NVML_VOLATILE_ECC);

CHECK_VALUE(common::kGpuIsIdle, nvmlClocksEventReasonGpuIdle);
CHECK_VALUE(common::kClockLimits[0].bit, nvmlClocksEventReasonApplicationsClocksSetting);
CHECK_VALUE(common::kClockLimits[1].bit, nvmlClocksEventReasonSwPowerCap);
CHECK_VALUE(common::kClockLimits[2].bit, nvmlClocksThrottleReasonHwSlowdown);
CHECK_VALUE(common::kClockLimits[3].bit, nvmlClocksEventReasonSyncBoost);
CHECK_VALUE(common::kClockLimits[4].bit, nvmlClocksEventReasonSwThermalSlowdown);
CHECK_VALUE(common::kClockLimits[5].bit, nvmlClocksThrottleReasonHwThermalSlowdown);
CHECK_VALUE(common::kClockLimits[6].bit, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);

template <>
constexpr bool kStandsFor<Event, nvmlEventData_t> = true;
CHECK_VALUE(sizeof(Event), sizeof(nvmlEventData_t));  // NVML writes all of it.
CHECK_FIELD(Event, device, nvmlEventData_t, device);
CHECK_FIELD(Event, type, nvmlEventData_t, eventType);
CHECK_FIELD(Event, data, nvmlEventData_t, eventData);
CHECK_FIELD(Event, gpu_instance, nvmlEventData_t, gpuInstanceId);
CHECK_FIELD(Event, compute_instance, nvmlEventData_t, computeInstanceId);

#define CHECK_NVML_FUNCTION(member, symbol, parameters) CHECK_FUNCTION(symbol, parameters);
RANKTRACE_NVML_FUNCTIONS(CHECK_NVML_FUNCTION)

}  // namespace ranktrace::abi
