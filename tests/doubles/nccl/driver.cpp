// Part of the NCCL test double: its use of the driver.
#include "driver.h"

#include "../gpu/driver_calls.h"
#include "../gpu/simulated.h"
#include "errors.h"

namespace nccl_double {
namespace {

ncclResult_t translate(CUresult result) {
  if (result == CUDA_SUCCESS) return ncclSuccess;
  return fail(ncclUnhandledCudaError, "Cuda failure %d", result);
}

class ContextScope {
 public:
  explicit ContextScope(const Gpu& gpu) {
    DRIVER(cuCtxGetCurrent)(&previous_);
    DRIVER(cuCtxSetCurrent)(gpu.context);
  }
  ~ContextScope() { DRIVER(cuCtxSetCurrent)(previous_); }

 private:
  CUcontext previous_ = nullptr;
};

CUresult order_streams(cudaStream_t first, cudaStream_t then) {
  if (first == then) return CUDA_SUCCESS;
  CUevent event = nullptr;
  CUresult result = DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING);
  if (result != CUDA_SUCCESS) return result;
  result = DRIVER(cuEventRecord)(event, first);
  if (result == CUDA_SUCCESS) result = DRIVER(cuStreamWaitEvent)(then, event, 0);
  DRIVER(cuEventDestroy)(event);
  return result;
}

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

ncclResult_t open_gpu(int device, Gpu& gpu) {
  if (const CUresult result = DRIVER(cuInit)(0)) return translate(result);
  gpu.device = device;
  if (device == kCurrentDevice && DRIVER(cuCtxGetDevice)(&gpu.device) != CUDA_SUCCESS) {
    gpu.device = 0;
  }
  return translate(DRIVER(cuDevicePrimaryCtxRetain)(&gpu.context, gpu.device));
}

bool is_capturing(const Gpu& gpu, cudaStream_t stream) {
  const ContextScope scope(gpu);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  DRIVER(cuStreamIsCapturing)(stream, &status);
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

ncclResult_t create_event(const Gpu& gpu, CUevent& event) {
  const ContextScope scope(gpu);
  return translate(DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING));
}

void wait_for_event(const Gpu& gpu, CUevent event) {
  const ContextScope scope(gpu);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  DRIVER(cuThreadExchangeStreamCaptureMode)(&mode);
  DRIVER(cuEventSynchronize)(event);
  DRIVER(cuThreadExchangeStreamCaptureMode)(&mode);
}

ncclResult_t launch_kernel(const Gpu& gpu, const std::vector<cudaStream_t>& streams, CUevent order,
                           CUhostFn kernel, void* data) {
  cudaStream_t stream = streams.front();
  const bool captured = is_capturing(gpu, stream);
  const unsigned wait_flags = captured ? CU_EVENT_WAIT_EXTERNAL : CU_EVENT_WAIT_DEFAULT;
  const unsigned record_flags = captured ? CU_EVENT_RECORD_EXTERNAL : CU_EVENT_RECORD_DEFAULT;
  const ContextScope scope(gpu);
  CUresult result = CUDA_SUCCESS;
  for (cudaStream_t other : streams) {
    if (result == CUDA_SUCCESS) result = order_streams(other, stream);
  }
  if (result == CUDA_SUCCESS) result = DRIVER(cuStreamWaitEvent)(stream, order, wait_flags);
  if (result == CUDA_SUCCESS) result = DRIVER(cuLaunchHostFunc)(stream, kernel, data);
  if (result == CUDA_SUCCESS) result = DRIVER(cuEventRecordWithFlags)(order, stream, record_flags);
  for (cudaStream_t other : streams) {
    if (result == CUDA_SUCCESS) result = order_streams(stream, other);
  }
  return translate(result);
}

ncclResult_t copy(const Gpu& gpu, void* to, const void* from, size_t size, cudaStream_t stream) {
  const ContextScope scope(gpu);
  return translate(DRIVER(cuMemcpyAsync)(address_of(to), address_of(from), size, stream));
}

ncclResult_t allocate(void** pointer, size_t size) {
  Gpu gpu;
  if (const ncclResult_t error = open_gpu(kCurrentDevice, gpu)) return error;
  const ContextScope scope(gpu);
  return translate(DRIVER(cuMemAlloc)(reinterpret_cast<CUdeviceptr*>(pointer), size));
}

ncclResult_t deallocate(void* pointer) {
  return pointer == nullptr ? ncclSuccess : translate(DRIVER(cuMemFree)(address_of(pointer)));
}

char* reach(const void* pointer, size_t size) {
  return static_cast<char*>(DRIVER(simulated_reach)(pointer, size));
}

void raise_page_fault(const Gpu& gpu) {
  DRIVER(simulated_raise_xid)(gpu.device, gpu::kXidPageFault);
}

}  // namespace nccl_double
