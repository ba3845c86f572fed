#include "collectives/nccl/graph_marks.h"

#include <algorithm>

#include "collectives/nccl/issued.h"
#include "collectives/nccl/starts.h"
#include "common/files.h"
#include "common/hash.h"
#include "cuda/driver.h"
#include "cuda/modes.h"

namespace ranktrace::collectives::nccl {
namespace {

using record::shared;
using record::State;

// Pinned, and never freed: that would wait for the GPU, and a replay may outlive its graph.
struct Marks {
  std::array<uint32_t, kMaxMarkedCalls>
      words;  // For the NCCL calls, in the order of their capture.
  uint64_t on_device;
  std::array<size_t, 3> added;  // By the kind of mark.
  bool has_failed;
};

uint64_t key_of(uint32_t capture) { return common::mix(43, capture); }

Marks* marks_of(uint32_t capture) {
  if (!cuda::modes().graph_marks) return nullptr;
  return reinterpret_cast<Marks*>(plugin::current_session()->counters.find(key_of(capture)));
}

}  // namespace

void prepare_marks(uint32_t capture) {
  const cuda::Driver& driver = *cuda::driver();
  if (!cuda::modes().graph_marks || !cuda::modes().events || driver.allocate_pinned == nullptr ||
      driver.device_address == nullptr || driver.write_word == nullptr ||
      driver.fill_bytes == nullptr)
    return;
  const common::KeepErrno keep;
  // In any other mode, an allocation would break the capture.
  int mode = cuda::kRelaxedCaptureMode;
  if (driver.exchange_capture_mode(&mode) != cuda::kSuccess) return;
  void* memory = nullptr;
  uint64_t on_device = 0;
  if (driver.allocate_pinned(&memory, sizeof(Marks), cuda::kPinnedForAllGpus) == cuda::kSuccess &&
      driver.device_address(&on_device, memory, 0) == cuda::kSuccess) {
    *static_cast<Marks*>(memory) = {.on_device = on_device};
    plugin::current_session()->counters.set(key_of(capture), reinterpret_cast<uintptr_t>(memory));
  }
  driver.exchange_capture_mode(&mode);
}

void add_marks(const cuda::Track& track, std::span<const uint64_t> operations, Mark mark) {
  Marks* marks = marks_of(track.graph());
  if (marks == nullptr) return;
  const common::KeepErrno keep;
  // NCCL's calls end in the order in which they began, so a count finds each one's word.
  size_t& added = marks->added[static_cast<size_t>(mark)];
  for (const size_t end = added + operations.size(); added < end; ++added) {
    marks->has_failed =
        marks->has_failed || added >= kMaxMarkedCalls ||
        cuda::driver()->write_word(track.stream(), marks->on_device + added * sizeof(uint32_t),
                                   static_cast<uint32_t>(mark), 0) != cuda::kSuccess;
  }
}

bool clear_marks(uint32_t capture, size_t calls, cuda::Stream stream) {
  const Marks* marks = marks_of(capture);
  const common::KeepErrno keep;
  return marks != nullptr && !marks->has_failed &&
         marks->added == std::array<size_t, 3>{0, calls, calls} &&
         cuda::driver()->fill_bytes(marks->on_device, 0, calls * sizeof(uint32_t), stream) ==
             cuda::kSuccess;
}

void note_marked_launch(uint64_t number, State marker) {
  if (marker != State::completed) note_start(number, marker);
}

cuda::Front read_marks(const cuda::Front& front) {
  if (front.advance == note_marked_launch) return {front.operation, note_start};
  const record::Writer& writer = plugin::current_session()->writer;
  const auto* first = writer.find_operation(front.operation);
  Marks* marks = first == nullptr || (first->tag.flags & record::format::kMarked) == 0
                     ? nullptr
                     : marks_of(first->graph);
  if (marks == nullptr) return front;
  // Should the words be those of the next replay by now, all of this one has ended.
  std::optional<cuda::Front> unfinished;
  const size_t calls = marks->added[static_cast<size_t>(Mark::ended)];
  size_t index = 0;
  for (uint64_t number = front.operation; index < calls && number <= writer.position(); ++number) {
    auto* call = writer.find_operation(number);
    if (call == nullptr) return front;
    if (call->runtime != record::Runtime::nccl || call->graph != first->graph ||
        call->replay != first->replay)
      continue;
    const auto mark = static_cast<Mark>(shared(marks->words[index++]).load());
    if (shared(call->state).load() >= State::completed) continue;
    if (mark != Mark::none && shared(call->start_on_gpu).load() != record::Start::seen)
      note_start(number, State::completed);
    if (mark == Mark::ended) {
      note_end(number, State::completed);
    } else if (!unfinished) {
      unfinished = {number, mark == Mark::started ? note_end : note_start};
    }
  }
  return unfinished.value_or(cuda::Front{front.operation, note_start});
}

}  // namespace ranktrace::collectives::nccl
