// The operations that each CUDA graph holds. A capture runs nothing, so its calls take no sequence
// numbers; each replay takes them.
#pragma once

#include <optional>

#include "collectives/nccl/graph_marks.h"
#include "plugin/stacks/call_site.h"

namespace ranktrace::collectives::nccl {

// A capture is known by `cuda::capture_on`. A handle is a graph's or an executable graph's.
void begin_capture(uint32_t capture);
void end_capture(uint32_t capture, const void* graph);  // Null if the capture failed.
void copy_graph(const void* graph, const void* copy, bool is_executable);
void forget_graph(const void* handle);

// NCCL has put these operations into that capture.
void hold_in_graph(uint32_t capture, std::span<const uint64_t> operations);

// Whether a graph may replay operations that are not counted here.
bool has_unfollowed_graph();

// One launch of an executable graph. Its operations are committed before the real call.
class Replay {
 public:
  Replay(const void* executable, cuda::Stream stream, plugin::Caller caller);

  void finish(bool was_launched) const;

 private:
  std::optional<cuda::Track> track_;
  std::array<uint64_t, kMaxMarkedCalls> numbers_;
  size_t count_ = 0;
};

}  // namespace ranktrace::collectives::nccl
