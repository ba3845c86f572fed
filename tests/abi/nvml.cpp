// cli/watcher/nvml_abi.h against NVML's header.
#include <nvml.h>

#include "shape.h"
#include "watcher/live/nvml_abi.h"

namespace ranktrace::abi {

namespace nvml = watcher::nvml;
using nvml::Event;

CHECK_VALUE(nvml::kSuccess, NVML_SUCCESS);
CHECK_VALUE(nvml::kTimeout, NVML_ERROR_TIMEOUT);
CHECK_VALUE(nvml::kXidEvents, nvmlEventTypeXidCriticalError);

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
