#include "collectives/nccl/starts.h"

#include "common/clock.h"
#include "plugin/session.h"

namespace ranktrace::collectives::nccl {
namespace {

namespace format = record::format;
using record::shared;
using record::Start;
using record::State;

std::atomic<uint64_t> position_at_abort = 0;

format::Operation* find_operation(uint64_t number) {
  return plugin::current_session()->writer.find_operation(number);
}

bool is_timed(const format::Operation& operation) {
  return operation.tag.channel() == record::Channel::collective && operation.group != 0 &&
         operation.sequence % format::kGpuTimingStride == 0 &&
         operation.number > position_at_abort.load();
}

void note_seen(format::Operation& operation) {
  const int64_t time = common::now();
  shared(operation.gpu_start_time).store(time, std::memory_order_relaxed);
  shared(operation.start_on_gpu).store(Start::seen, std::memory_order_release);
  if (!is_timed(operation)) return;
  shared(operation.start_time).store(time);
  shared(operation.tag.flags).fetch_or(format::kTimedOnGpu);
}

}  // namespace

void note_start(uint64_t number, State marker) {
  format::Operation* operation = find_operation(number);
  if (operation == nullptr) return;
  const State state = shared(operation->state).load();
  if (state == State::completed || state == State::failed) return;
  if (marker == State::completed) return note_seen(*operation);
  shared(operation->start_on_gpu)
      .store(marker == State::posted ? Start::not_yet : Start::unknown, std::memory_order_relaxed);
}

void forget_start(uint64_t number) {
  if (format::Operation* operation = find_operation(number)) {
    shared(operation->start_on_gpu).store(Start::unknown);
  }
}

void note_abort() {
  if (const plugin::Session* session = plugin::current_session()) {
    position_at_abort.store(session->writer.position());
  }
}

}  // namespace ranktrace::collectives::nccl
