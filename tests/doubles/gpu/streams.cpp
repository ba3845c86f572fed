// Test double of libcuda: a stream is a thread that works through a queue.
#include <algorithm>
#include <csignal>

#include "core.h"

namespace gpu {
namespace {

constexpr uint64_t kQueueDepth = 1024;

void work_through(CUstream stream) {
  const std::lock_guard held(lock());
  while (true) {
    stream->has_news.wait(lock(), [&] { return !stream->queue.empty() || stream->destroyed; });
    if (stream->queue.empty()) break;
    Task task = std::move(stream->queue.front());
    stream->queue.pop_front();
    if (task && stream->context->sticky_error == CUDA_SUCCESS) task(stream->context);
    task = nullptr;  // What it kept alive goes before the host hears of its end.
    ++stream->finished;
    announce_change();
  }
  std::erase(stream->context->streams, stream);
}

// The thread stands for hardware, so it must not take the process's signals.
void start_thread(CUstream stream) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(work_through, stream).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  stream->has_thread = true;
}

void append(CUstream stream, Task task) {
  if (!task && stream->finished == stream->submitted) return;
  if (!stream->has_thread) start_thread(stream);
  stream->queue.push_back(std::move(task));
  ++stream->submitted;
  stream->has_news.notify_one();
}

// The legacy stream and the blocking streams wait for each other's earlier work.
void order_with_legacy_stream(CUstream stream) {
  CUstream legacy = stream->context->legacy_stream;
  for (CUstream other : stream->context->streams) {
    const bool ordered = stream == legacy ? other->blocking : stream->blocking && other == legacy;
    const Mark mark{other, other->submitted};
    if (!ordered || other == stream || mark.reached()) continue;
    append(stream, [mark](CUcontext) { wait_until([&] { return mark.reached(); }); });
  }
}

void forbid_implicit_capture(CUstream stream) {
  if (Capture* capture = capture_blocking(stream)) {
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
               "the legacy stream was used while a blocking stream is capturing");
  }
}

CUstream per_thread_stream(CUcontext context) {
  thread_local CUstream streams[kDevices];
  CUstream& stream = streams[context->device];
  if (!stream || stream->destroyed) stream = new_stream(context, true);
  return stream;
}

Mark end_for_host(CUstream handle) {
  CUstream stream = find_stream(handle);
  forbid_if_capturing(stream);
  const Mark end = end_of(stream);
  forbid_during_capture();
  return end;
}

}  // namespace

bool Mark::reached() const { return !stream || stream->finished >= tasks; }

CUstream new_stream(CUcontext context, bool blocking) {
  return context->streams.emplace_back(new CUstream_st{context, blocking});
}

void destroy_stream(CUstream stream) {
  stream->destroyed = true;
  if (!stream->has_thread) std::erase(stream->context->streams, stream);
  stream->has_news.notify_one();
}

CUstream find_stream(CUstream handle) {
  if (!handle || handle == CU_STREAM_LEGACY) return current_context()->legacy_stream;
  if (handle == CU_STREAM_PER_THREAD) return per_thread_stream(current_context());
  if (handle->destroyed) die("a stream was used after it was destroyed, or its device reset");
  require_healthy(handle->context);
  return handle;
}

void enqueue(CUstream stream, Task task) {
  order_with_legacy_stream(stream);
  append(stream, std::move(task));
}

void submit_step(CUstream stream, Step step) {
  if (stream->capture) {
    require(!stream->capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "an earlier error has invalidated the capture");
    stream->capture->graph->steps.push_back(std::move(step));
    ++stream->ancestry[stream];
    return;
  }
  forbid_implicit_capture(stream);
  hold_host_until([&] {
    return stream->submitted - stream->finished < kQueueDepth ||
           stream->context->sticky_error != CUDA_SUCCESS;
  });
  require_healthy(stream->context);
  step(stream);
}

void submit(CUstream stream, Task task) {
  submit_step(stream, [task = std::move(task)](CUstream target) { enqueue(target, task); });
}

Mark end_of(CUstream stream) {
  forbid_implicit_capture(stream);
  order_with_legacy_stream(stream);
  return {stream, stream->submitted};
}

void synchronize(Mark mark) {
  if (!mark.stream) return;
  CUcontext context = mark.stream->context;
  hold_host_until([&] { return mark.reached() || context->sticky_error != CUDA_SUCCESS; });
  require_healthy(context);
}

void synchronize(CUcontext context) {
  std::vector<Mark> ends;
  ends.reserve(context->streams.size());
  for (CUstream stream : context->streams) ends.push_back({stream, stream->submitted});
  for (const Mark& end : ends) synchronize(end);
}

}  // namespace gpu

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return gpu::call(__func__, [&] {
    *stream = gpu::new_stream(gpu::current_context(), !(flags & CU_STREAM_NON_BLOCKING));
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return gpu::call(__func__, [&] {
    CUstream stream = gpu::find_stream(handle);
    gpu::require(handle && stream == handle, CUDA_ERROR_INVALID_HANDLE,
                 "a default stream cannot be destroyed");
    gpu::destroy_stream(stream);
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return gpu::call(__func__, [&] { *context = gpu::find_stream(stream)->context; });
}

CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  return gpu::call(__func__, [&] { *device = gpu::find_stream(stream)->context->device; });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return gpu::call(__func__, [&] { *id = reinterpret_cast<uintptr_t>(gpu::find_stream(stream)); });
}

CUresult cuStreamQuery(CUstream stream) {
  return gpu::call(__func__, [&] {
    gpu::require(gpu::end_for_host(stream).reached(), CUDA_ERROR_NOT_READY, "work is pending");
  });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return gpu::call(__func__, [&] { gpu::synchronize(gpu::end_for_host(stream)); });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return gpu::call(__func__, [&] {
    gpu::submit(gpu::find_stream(stream),
                [function, data](CUcontext) { gpu::run_unlocked([&] { function(data); }); });
  });
}
