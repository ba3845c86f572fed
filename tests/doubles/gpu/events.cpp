// Test double of libcuda: an event is a place in a stream, or in a capture.
#include <algorithm>

#include "core.h"

// NOLINTNEXTLINE(readability-identifier-naming): cuda.h names this type.
struct CUevent_st {
  CUcontext context;
  uint64_t context_id;
  unsigned flags;
  bool destroyed = false;
  gpu::Mark mark;
  // When the stream came to the mark.
  std::shared_ptr<std::chrono::steady_clock::time_point> time;
  std::shared_ptr<gpu::Capture> capture;
  gpu::Ancestry ancestry;
};

namespace gpu {
namespace {

// Asks for a current context in every call, which is the strictest reading of the documentation.
void check(CUevent event) {
  require(event, CUDA_ERROR_INVALID_HANDLE, "the event is null");
  if (event->destroyed) die("an event was used after it was destroyed");
  if (!event->context->active || event->context->id != event->context_id) {
    die("an event was used after its device was reset");
  }
  require(current_context_or_null(), CUDA_ERROR_INVALID_CONTEXT,
          "this thread has no current context");
  require_healthy(event->context);
}

Mark mark_for_host(CUevent event) {
  check(event);
  if (event->capture) {
    invalidate(*event->capture, CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture");
  }
  forbid_during_capture();
  return event->mark;
}

// Waiting for a captured event draws the stream into that capture.
void join(CUstream stream, CUevent event) {
  const std::shared_ptr<Capture>& capture = event->capture;
  require(capture->open, CUDA_ERROR_CAPTURED_EVENT, "the event's capture has ended");
  if (stream == stream->context->legacy_stream) {
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot capture");
  }
  if (stream->capture && stream->capture != capture) {
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "the stream is in another capture");
  }
  stream->capture = capture;
  for (const auto& [member, steps] : event->ancestry) {
    stream->ancestry[member] = std::max(stream->ancestry[member], steps);
  }
}

void record_now(CUevent event, CUstream stream) {
  using Clock = std::chrono::steady_clock;
  event->time = std::make_shared<Clock::time_point>(Clock::now());
  if (!end_of(stream).reached()) {
    enqueue(stream, [time = event->time](CUcontext) { *time = Clock::now(); });
  }
  event->mark = {stream, stream->submitted};
}

void wait_now(CUevent event, CUstream stream) {
  if (event->mark.reached()) return;
  enqueue(stream, [mark = event->mark](CUcontext) { wait_until([&] { return mark.reached(); }); });
}

// In a capture, an event that is not "external" is only an edge of the graph.
void record(CUevent event, CUstream handle, bool is_external) {
  check(event);
  CUstream stream = find_stream(handle);
  require(stream->context == event->context, CUDA_ERROR_INVALID_HANDLE,
          "the event and the stream belong to different contexts");
  require(!is_external || stream->capture, CUDA_ERROR_ILLEGAL_STATE,
          "only a capture can record an external event");
  if (stream->capture && !is_external) {
    require(!stream->capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "an earlier error has invalidated the capture");
    event->mark = {};
    event->capture = stream->capture;
    event->ancestry = stream->ancestry;
  } else {
    submit_step(stream, [event](CUstream target) { record_now(event, target); });
    event->capture = nullptr;
  }
  count("event_records");
}

float milliseconds_between(CUevent start, CUevent end) {
  for (CUevent event : {start, end}) {
    check(event);
    require(!event->capture, CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture");
    require(event->time && !(event->flags & CU_EVENT_DISABLE_TIMING), CUDA_ERROR_INVALID_HANDLE,
            "the event was not recorded, or has no timing");
  }
  require(start->mark.reached() && end->mark.reached(), CUDA_ERROR_NOT_READY, "work is pending");
  return std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
}

}  // namespace
}  // namespace gpu

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return gpu::call(__func__, [&] {
    CUcontext context = gpu::current_context();
    *event = new CUevent_st{context, context->id, flags};
    gpu::count("events_created");
  });
}

CUresult cuEventDestroy(CUevent event) {
  return gpu::call(__func__, [&] {
    gpu::check(event);
    event->destroyed = true;
    gpu::count("events_destroyed");
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return gpu::call(__func__, [&] { gpu::record(event, stream, false); });
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags) {
  return gpu::call(__func__, [&] { gpu::record(event, stream, flags & CU_EVENT_RECORD_EXTERNAL); });
}

CUresult cuEventQuery(CUevent event) {
  return gpu::call(__func__, [&] {
    gpu::count("event_queries");
    gpu::require(gpu::mark_for_host(event).reached(), CUDA_ERROR_NOT_READY, "work is pending");
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return gpu::call(__func__, [&] {
    const gpu::Mark mark = gpu::mark_for_host(event);
    if (event->flags & CU_EVENT_BLOCKING_SYNC) {
      gpu::wait_until([&] { return mark.reached() || event->context->sticky_error; });
    }
    gpu::synchronize(mark);
  });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return gpu::call(__func__, [&] {
    gpu::check(event);
    CUstream stream = gpu::find_stream(handle);
    if (event->capture) return gpu::join(stream, event);
    if (stream->capture && !(flags & CU_EVENT_WAIT_EXTERNAL)) {
      if (!event->mark.stream) return;
      gpu::invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                      "a capturing stream waited for an event from outside the capture");
    }
    gpu::submit_step(stream, [event](CUstream target) { gpu::wait_now(event, target); });
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return gpu::call(__func__, [&] { *milliseconds = gpu::milliseconds_between(start, end); });
}

#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}
