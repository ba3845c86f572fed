#include "collectives/nccl/starts.h"

#include "common/clock.h"
#include "plugin/session.h"

namespace ranktrace::collectives::nccl {

using record::shared;
using record::Start;
using record::State;

void note_start(uint64_t number, State marker) {
  record::format::Operation* operation = plugin::current_session()->writer.find_operation(number);
  if (operation == nullptr) return;
  const State state = shared(operation->state).load();
  if (state == State::completed || state == State::failed) return;
  if (marker == State::completed)
    shared(operation->gpu_start_time).store(common::now(), std::memory_order_relaxed);
  const Start start = marker == State::completed ? Start::seen
                      : marker == State::posted  ? Start::not_yet
                                                 : Start::unknown;
  shared(operation->start_on_gpu).store(start, std::memory_order_release);
}

void forget_start(uint64_t number) {
  if (auto* operation = plugin::current_session()->writer.find_operation(number))
    shared(operation->start_on_gpu).store(Start::unknown);
}

}  // namespace ranktrace::collectives::nccl
