// Test double of libcuda: primary contexts, each thread's current one, and their faults.
#include <fstream>
#include <utility>

#include "core.h"
#include "simulated.h"

namespace gpu {
namespace {

// Plain data, because CUDA is still called after a thread's destructors have run.
constexpr int kStackLimit = 32;
thread_local CUcontext stack[kStackLimit];
thread_local int depth = 0;

CUcontext primary_context(CUdevice device) {
  static auto* contexts = new CUctx_st[kDevices];
  CUcontext context = &contexts[machine_index(device)];
  context->device = device;
  return context;
}

void require_alive(CUcontext context) {
  if (!context->active) die("a context was used after its device was reset");
}

void push(CUcontext context) {
  require(context && depth < kStackLimit, CUDA_ERROR_INVALID_VALUE, "cannot push this context");
  require_alive(context);
  stack[depth++] = context;
}

CUcontext top() {
  require(depth > 0, CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
  return stack[depth - 1];
}

CUresult sticky_error_of(int xid) {
  if (xid == kXidPageFault) return CUDA_ERROR_ILLEGAL_ADDRESS;
  return xid == kXidAssertion ? CUDA_ERROR_ASSERT : CUDA_ERROR_LAUNCH_FAILED;
}

}  // namespace

CUcontext current_context_or_null() { return depth > 0 ? top() : nullptr; }

CUcontext current_context() {
  require_healthy(top());
  return top();
}

void require_healthy(CUcontext context) {
  require_alive(context);
  require(context->sticky_error == CUDA_SUCCESS, context->sticky_error, "Sticky error detected");
}

void raise_fault(CUcontext context, int xid) {
  std::ofstream(xid_file(), std::ios::app) << machine_index(context->device) << ' ' << xid << '\n';
  if (context->sticky_error == CUDA_SUCCESS) context->sticky_error = sticky_error_of(xid);
  announce_change();
}

}  // namespace gpu

void simulated_raise_xid(CUdevice device, int xid) {
  cuInit(0);
  gpu::call(__func__, [&] { gpu::raise_fault(gpu::primary_context(device), xid); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice device) {
  return gpu::call(__func__, [&] {
    static uint64_t last_id = 0;
    CUcontext context = *result = gpu::primary_context(device);
    if (context->active) return;
    context->active = true;
    context->sticky_error = CUDA_SUCCESS;
    context->id = ++last_id;
    context->legacy_stream = gpu::new_stream(context, true);
    gpu::count("contexts_created");
  });
}

// References are not counted: a context lasts until its device is reset.
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return gpu::call(__func__, [&] {
    gpu::require(gpu::primary_context(device)->active, CUDA_ERROR_INVALID_CONTEXT,
                 "the context was not retained");
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return gpu::call(__func__, [&] {
    *active = gpu::primary_context(device)->active;
    *flags = 0;
  });
}

// A sticky error stays: only a new process is rid of it.
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return gpu::call(__func__, [&] {
    CUcontext context = gpu::primary_context(device);
    if (!context->active) return;
    if (context->sticky_error == CUDA_SUCCESS) gpu::synchronize(context);
    for (CUstream stream : std::exchange(context->streams, {})) gpu::destroy_stream(stream);
    context->active = false;
    gpu::free_memory_of(context);
    gpu::announce_change();
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return gpu::call(__func__, [&] { *context = gpu::current_context_or_null(); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return gpu::call(__func__, [&] {
    if (gpu::depth > 0) --gpu::depth;
    if (context) gpu::push(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return gpu::call(__func__, [&] { gpu::push(context); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return gpu::call(__func__, [&] {
    CUcontext popped = gpu::top();
    --gpu::depth;
    if (context) *context = popped;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) { return cuCtxGetDevice_v2(device, nullptr); }

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return gpu::call("cuCtxGetDevice", [&] { *device = (context ? context : gpu::top())->device; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return gpu::call(__func__, [&] {
    if (!context) context = gpu::top();
    gpu::require(context->active, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the device was reset");
    *id = context->id;
  });
}

CUresult cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return gpu::call("cuCtxSynchronize", [&] {
    if (!context) context = gpu::top();
    gpu::require_healthy(context);
    for (CUstream stream : context->streams) gpu::forbid_if_capturing(stream);
    gpu::synchronize(context);
  });
}
