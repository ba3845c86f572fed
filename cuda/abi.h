// What the plugin needs of CUDA's interface, so that it builds without the toolkit. tests/abi
// checks every line against NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ranktrace::cuda {

using Context = void*;
using Stream = void*;
using Event = void*;

inline constexpr int kSuccess = 0;
inline constexpr int kNotInitialized = 3;
inline constexpr int kRuntimeUnloading = 4;
inline constexpr int kNoDriver = 35;
inline constexpr int kNotReady = 600;
inline constexpr int kPeerAccessAlreadyEnabled = 704;
inline constexpr int kWouldJoinCapture = 906;

inline constexpr uintptr_t kLegacyStream = 1;
inline constexpr uintptr_t kPerThreadStream = 2;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr int kRelaxedCaptureMode = 2;
inline constexpr int kCaptureIsActive = 1;
inline constexpr unsigned kPinnedForAllGpus = 3;  // Portable, and mapped.
inline constexpr int kErrorLogLevel = 0;

inline constexpr int kMemoryTypeAttribute = 2;
inline constexpr int kRangeStartAttribute = 11;
inline constexpr int kRangeSizeAttribute = 12;
inline constexpr unsigned kHostMemory = 1;

struct Dimensions {
  unsigned x, y, z;
};

struct LaunchConfig {
  Dimensions grid;
  Dimensions block;
  size_t shared_bytes;
  Stream stream;
};

using LogCallback = void (*)(void* data, int level, char* message, size_t length);

// The member, the driver's symbol and the parameters. An old driver may lack the optional ones.
#define RANKTRACE_DRIVER_FUNCTIONS(REQUIRED, OPTIONAL)                                           \
  REQUIRED(current_context, cuCtxGetCurrent, (Context*))                                         \
  REQUIRED(set_context, cuCtxSetCurrent, (Context))                                              \
  REQUIRED(push_context, cuCtxPushCurrent_v2, (Context))                                         \
  REQUIRED(pop_context, cuCtxPopCurrent_v2, (Context*))                                          \
  REQUIRED(context_device, cuCtxGetDevice, (int*))                                               \
  REQUIRED(stream_context, cuStreamGetCtx, (Stream, Context*))                                   \
  REQUIRED(is_capturing, cuStreamIsCapturing, (Stream, int*))                                    \
  REQUIRED(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, (int*))                     \
  REQUIRED(create_event, cuEventCreate, (Event*, unsigned))                                      \
  REQUIRED(record_event, cuEventRecord, (Event, Stream))                                         \
  REQUIRED(query_event, cuEventQuery, (Event))                                                   \
  REQUIRED(destroy_event, cuEventDestroy_v2, (Event))                                            \
  REQUIRED(pointer_attributes, cuPointerGetAttributes, (unsigned, int*, void**, uint64_t))       \
  REQUIRED(device_bus_id, cuDeviceGetPCIBusId, (char*, int, int))                                \
  REQUIRED(device_name, cuDeviceGetName, (char*, int, int))                                      \
  OPTIONAL(device_uuid, cuDeviceGetUuid_v2, (void*, int))                                        \
  OPTIONAL(context_id, cuCtxGetId, (Context, unsigned long long*))                               \
  OPTIONAL(capture_info, cuStreamGetCaptureInfo_v3,                                              \
           (Stream, int*, uint64_t*, void**, void**, void**, size_t*))                           \
  OPTIONAL(allocate_pinned, cuMemHostAlloc, (void**, size_t, unsigned))                          \
  OPTIONAL(device_address, cuMemHostGetDevicePointer_v2, (uint64_t*, void*, unsigned))           \
  OPTIONAL(pin, cuMemHostRegister_v2, (void*, size_t, unsigned))                                 \
  OPTIONAL(load_module, cuModuleLoadData, (void**, const void*))                                 \
  OPTIONAL(find_kernel, cuModuleGetFunction, (void**, void*, const char*))                       \
  OPTIONAL(launch, cuLaunchKernel,                                                               \
           (void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Stream, \
            void**, void**))                                                                     \
  OPTIONAL(write_word, cuStreamWriteValue32_v2, (Stream, uint64_t, uint32_t, unsigned))          \
  OPTIONAL(fill_bytes, cuMemsetD8Async, (uint64_t, unsigned char, size_t, Stream))               \
  OPTIONAL(driver_version, cuDriverGetVersion, (int*))                                           \
  OPTIONAL(register_log_callback, cuLogsRegisterCallback, (LogCallback, void*, void**))

namespace cupti {

inline constexpr int kDriverDomain = 1;
inline constexpr int kRuntimeDomain = 2;
inline constexpr int kAtEntry = 0;
inline constexpr int kHasAnotherSubscriber = 39;

struct CallbackData {
  int site;
  const char* function;
  const void* parameters;
  const int* result;
  const char* kernel;
};

struct SubscriberParameters {
  size_t size;
  const char* name;
  char* holder;
  size_t holder_size;
};

using Callback = void (*)(void* data, int domain, uint32_t id, const void* details);

// Where the stream lies among a call's parameters, or in its launch configuration.
inline constexpr size_t kStreamOfKernelLaunch = 40;
inline constexpr size_t kStreamOfGraphLaunch = 8;
inline constexpr size_t kStreamOfConfig = 32;

}  // namespace cupti
}  // namespace ranktrace::cuda
