// cuda/abi.h against the driver's header.
#include <cuda.h>

#include "cuda/abi.h"
#include "shape.h"

namespace ranktrace::cuda {

CHECK_VALUE(kSuccess, CUDA_SUCCESS);
CHECK_VALUE(kNotInitialized, CUDA_ERROR_NOT_INITIALIZED);
CHECK_VALUE(kHostMemory, CU_MEMORYTYPE_HOST);
CHECK_VALUE(kPinnedForAllGpus, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
CHECK_VALUE(kRuntimeUnloading, CUDA_ERROR_DEINITIALIZED);
CHECK_VALUE(kNotReady, CUDA_ERROR_NOT_READY);
CHECK_VALUE(kPeerAccessAlreadyEnabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
CHECK_VALUE(kWouldJoinCapture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
CHECK_VALUE(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING);
CHECK_VALUE(kRelaxedCaptureMode, CU_STREAM_CAPTURE_MODE_RELAXED);
CHECK_VALUE(kPinnedForAllGpus, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
CHECK_VALUE(kErrorLogLevel, CU_LOG_LEVEL_ERROR);
CHECK_VALUE(kMemoryTypeAttribute, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
CHECK_VALUE(kRangeStartAttribute, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
CHECK_VALUE(kRangeSizeAttribute, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
CHECK_VALUE(0, CU_STREAM_CAPTURE_STATUS_NONE);
CHECK_VALUE(kCaptureIsActive, CU_STREAM_CAPTURE_STATUS_ACTIVE);
CHECK_VALUE(16, sizeof(CUuuid));

// These handles are casts, which no constant expression may hold, so their text is compared.
static_assert(kLegacyStream == 1 && CHOSEN_NAME(CU_STREAM_LEGACY) == "((CUstream)0x1)");
static_assert(kPerThreadStream == 2 && CHOSEN_NAME(CU_STREAM_PER_THREAD) == "((CUstream)0x2)");

// The driver keeps an old function under the plain name, where the header renames it to a new one.
#define CHECK_DRIVER_FUNCTION(member, symbol, parameters) \
  CHECK_FUNCTION(symbol, parameters);                     \
  static_assert(CHOSEN_NAME(symbol) == #symbol, #symbol " has a newer version");
RANKTRACE_DRIVER_FUNCTIONS(CHECK_DRIVER_FUNCTION, CHECK_DRIVER_FUNCTION)

}  // namespace ranktrace::cuda
