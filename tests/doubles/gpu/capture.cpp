// Test double of libcuda: stream capture and its rules.
#include <utility>

#include "core.h"

namespace gpu {
namespace {

auto& open_captures = *new std::vector<std::shared_ptr<Capture>>;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool restricts_this_thread(const Capture& capture) {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (capture.thread == std::this_thread::get_id()) {
    return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  }
  return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
         capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

// False if a stream has work that the origin has not waited for.
bool release_streams(const std::shared_ptr<Capture>& capture) {
  Ancestry joined = capture->origin->ancestry;
  bool all_joined = true;
  for (CUstream member : capture->origin->context->streams) {
    if (member->capture != capture) continue;
    all_joined &= member->ancestry[member] <= joined[member];
    member->capture = nullptr;
    member->ancestry.clear();
  }
  return all_joined;
}

}  // namespace

void invalidate(Capture& capture, CUresult code, const char* why) {
  if (capture.open && !std::exchange(capture.invalidated, true)) count("captures_invalidated");
  require(false, code, why);
}

void forbid_during_capture() {
  for (const auto& capture : open_captures) {
    if (!restricts_this_thread(*capture)) continue;
    invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
               "this thread's capture mode forbids the call while a capture is open");
  }
}

void forbid_if_capturing(CUstream stream) {
  if (!stream->capture) return;
  invalidate(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
             "the host cannot wait for a capturing stream");
}

Capture* capture_blocking(CUstream stream) {
  if (stream != stream->context->legacy_stream) return nullptr;
  for (CUstream other : stream->context->streams) {
    if (other->blocking && other->capture) return other->capture.get();
  }
  return nullptr;
}

}  // namespace gpu

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return gpu::call(__func__, [&] { std::swap(*mode, gpu::thread_mode); });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return gpu::call(__func__, [&] {
    CUstream stream = gpu::find_stream(handle);
    // Asking is the one use of the legacy stream that leaves the capture valid.
    gpu::require(!gpu::capture_blocking(stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                 "a blocking stream is capturing");
    *status = !stream->capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : stream->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                             : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

// Graphs have no nodes here, so the list of dependencies is empty.
CUresult cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** nodes,
                                   const CUgraphEdgeData** edges, size_t* node_count) {
  if (const CUresult result = cuStreamIsCapturing(handle, status)) return result;
  return gpu::call(__func__, [&] {
    const std::shared_ptr<gpu::Capture> capture = gpu::find_stream(handle)->capture;
    if (!capture || capture->invalidated) return;
    if (id) *id = capture->id;
    if (graph) *graph = capture->graph;
    if (nodes) *nodes = nullptr;
    if (edges) *edges = nullptr;
    if (node_count) *node_count = 0;
  });
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                              cuuint64_t* id, CUgraph* graph,
                                              const CUgraphNode** nodes, size_t* node_count) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, nullptr, node_count);
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return gpu::call(__func__, [&] {
    CUstream stream = gpu::find_stream(handle);
    gpu::require(stream != stream->context->legacy_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                 "the legacy stream cannot capture");
    gpu::require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    stream->capture = std::make_shared<gpu::Capture>(gpu::Capture{stream, mode});
    stream->capture->graph = new CUgraph_st;
    gpu::open_captures.push_back(stream->capture);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return gpu::call(__func__, [&] {
    *graph = nullptr;
    CUstream stream = gpu::find_stream(handle);
    const auto capture = stream->capture;
    gpu::require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    gpu::require(capture->origin == stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                 "the capture began in another stream");
    gpu::require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                     capture->thread == std::this_thread::get_id(),
                 CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread");
    capture->open = false;
    std::erase(gpu::open_captures, capture);
    std::unique_ptr<CUgraph_st> captured(capture->graph);
    const bool all_joined = gpu::release_streams(capture);
    gpu::require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                 "an earlier error has invalidated the capture");
    gpu::require(all_joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                 "a stream of the capture was not joined");
    *graph = captured.release();
  });
}
