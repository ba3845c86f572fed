// Test double of libcudart: errors, devices, memory, streams and events.
#include "runtime.h"

#include <utility>

#include "errors.h"

namespace runtime {
namespace {

thread_local cudaError_t last_error = cudaSuccess;

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

CUdevice current_device() {
  CUcontext context = nullptr;
  CUdevice device = 0;
  DRIVER(cuInit)(0);
  DRIVER(cuCtxGetCurrent)(&context);
  if (context) DRIVER(cuCtxGetDevice)(&device);
  return device;
}

CUresult use_device(CUdevice device) {
  CUcontext context = nullptr;
  const CUresult result = DRIVER(cuDevicePrimaryCtxRetain)(&context, device);
  return result == CUDA_SUCCESS ? DRIVER(cuCtxSetCurrent)(context) : result;
}

}  // namespace

cudaError_t note(cudaError_t result) {
  if (result != cudaSuccess && result != cudaErrorNotReady) last_error = result;
  return result;
}

CUresult ensure_context() { return use_device(current_device()); }

}  // namespace runtime

using runtime::address_of;
using runtime::in_context;
using runtime::note;
using runtime::without_context;

cudaError_t cudaGetLastError() { return std::exchange(runtime::last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return runtime::last_error; }

const char* cudaGetErrorName(cudaError_t code) {
  const gpu::Error* error = gpu::find_error(code);
  return error ? error->runtime_name : "unrecognized error code";
}

const char* cudaGetErrorString(cudaError_t code) {
  const gpu::Error* error = gpu::find_error(code);
  return error ? error->text : "unrecognized error code";
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = SIMULATED_RUNTIME_MAJOR * 1000;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return note(DRIVER(cuDriverGetVersion)(version)); }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  return without_context(DRIVER(cuGetProcAddress), name, function, static_cast<int>(version), flags,
                         reinterpret_cast<CUdriverProcAddressQueryResult*>(status));
}

// Devices

cudaError_t cudaGetDeviceCount(int* count) {
  return without_context(DRIVER(cuDeviceGetCount), count);
}
cudaError_t cudaSetDevice(int device) { return without_context(runtime::use_device, device); }
cudaError_t cudaDeviceSynchronize() { return in_context(DRIVER(cuCtxSynchronize)); }
cudaError_t cudaDeviceReset() {
  return note(DRIVER(cuDevicePrimaryCtxReset)(runtime::current_device()));
}
cudaError_t cudaDeviceSetLimit(cudaLimit /*limit*/, size_t /*value*/) { return cudaSuccess; }

cudaError_t cudaGetDevice(int* device) {
  *device = runtime::current_device();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return without_context(DRIVER(cuDeviceGetAttribute), value,
                         static_cast<CUdevice_attribute>(attribute), device);
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int size, int device) {
  return without_context(DRIVER(cuDeviceGetPCIBusId), id, size, device);
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* id) {
  return without_context(DRIVER(cuDeviceGetByPCIBusId), device, id);
}

// No device can reach another's memory.

cudaError_t cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) {
  *can = 0;
  return cudaSuccess;
}

cudaError_t cudaDeviceEnablePeerAccess(int /*peer*/, unsigned /*flags*/) {
  return note(cudaErrorPeerAccessUnsupported);
}
cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* /*handle*/, void* /*pointer*/) {
  return note(cudaErrorNotSupported);
}
cudaError_t cudaIpcOpenMemHandle(void** /*pointer*/, cudaIpcMemHandle_t /*handle*/,
                                 unsigned /*flags*/) {
  return note(cudaErrorNotSupported);
}
cudaError_t cudaIpcCloseMemHandle(void* /*pointer*/) { return note(cudaErrorNotSupported); }

// Memory

cudaError_t cudaMalloc(void** pointer, size_t size) {
  *pointer = nullptr;
  if (size == 0) return note(runtime::ensure_context());
  return in_context(DRIVER(cuMemAlloc), reinterpret_cast<CUdeviceptr*>(pointer), size);
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  return in_context(DRIVER(cuMemAllocManaged), reinterpret_cast<CUdeviceptr*>(pointer), size,
                    flags);
}

cudaError_t cudaFree(void* pointer) {
  return pointer ? in_context(DRIVER(cuMemFree), address_of(pointer))
                 : note(runtime::ensure_context());
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  return in_context(DRIVER(cuMemHostAlloc), pointer, size, flags);
}
cudaError_t cudaMallocHost(void** pointer, size_t size) { return cudaHostAlloc(pointer, size, 0); }
cudaError_t cudaFreeHost(void* pointer) {
  return pointer ? in_context(DRIVER(cuMemFreeHost), pointer) : cudaSuccess;
}
cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return in_context(DRIVER(cuMemHostRegister), pointer, size, flags);
}
cudaError_t cudaHostUnregister(void* pointer) {
  return in_context(DRIVER(cuMemHostUnregister), pointer);
}
cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  return in_context(DRIVER(cuMemGetInfo), available, total);
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  *on_device = on_host;
  return cudaSuccess;
}

// Field by field, because the structure is shorter in CUDA 11.
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* result, const void* pointer) {
  unsigned managed = 0;
  CUpointer_attribute attributes[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
      CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  void* values[] = {&result->type, &result->device, &result->devicePointer, &managed};
  const cudaError_t error =
      in_context(DRIVER(cuPointerGetAttributes), 4, attributes, values, address_of(pointer));
  if (error != cudaSuccess) return error;
  if (managed) result->type = cudaMemoryTypeManaged;
  result->hostPointer = result->type == cudaMemoryTypeDevice ? nullptr : const_cast<void*>(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return in_context(DRIVER(cuMemcpyAsync), address_of(to), address_of(from), size, stream);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind /*kind*/) {
  return in_context(DRIVER(cuMemcpy), address_of(to), address_of(from), size);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int /*to_device*/, const void* from, int /*from_device*/,
                                size_t size, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t size, cudaStream_t stream) {
  return in_context(DRIVER(cuMemsetD8Async), address_of(pointer), value, size, stream);
}

cudaError_t cudaMemset(void* pointer, int value, size_t size) {
  return cudaMemsetAsync(pointer, value, size, nullptr);
}

// Streams and events

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return in_context(DRIVER(cuStreamCreate), stream, 0);
}
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return in_context(DRIVER(cuStreamCreate), stream, flags);
}

// Streams never compete for a device here, so a priority is not kept.
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return cudaSuccess;
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}
cudaError_t cudaStreamGetPriority(cudaStream_t /*stream*/, int* priority) {
  *priority = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return in_context(DRIVER(cuStreamDestroy), stream);
}
cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return in_context(DRIVER(cuStreamQuery), stream);
}
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return in_context(DRIVER(cuStreamSynchronize), stream);
}
extern "C" cudaError_t cudaStreamSynchronize_ptsz(cudaStream_t stream) {
  return cudaStreamSynchronize(runtime::per_thread(stream));
}
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return in_context(DRIVER(cuStreamWaitEvent), stream, event, flags);
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return in_context(DRIVER(cuEventCreate), event, 0);
}
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return in_context(DRIVER(cuEventCreate), event, flags);
}
cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return in_context(DRIVER(cuEventDestroy), event);
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return in_context(DRIVER(cuEventRecord), event, stream);
}
cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return in_context(DRIVER(cuEventRecordWithFlags), event, stream, flags);
}
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return in_context(DRIVER(cuEventElapsedTime), milliseconds, start, end);
}
cudaError_t cudaEventQuery(cudaEvent_t event) { return in_context(DRIVER(cuEventQuery), event); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return in_context(DRIVER(cuEventSynchronize), event);
}
