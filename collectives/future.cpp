#include "collectives/future.h"

#include "collectives/operation.h"
#include "plugin/pace.h"
#include "plugin/quick_clock.h"
#include "plugin/session.h"

namespace ranktrace::collectives {
namespace {

// The NCCL hooks know which calls were refused, and withdraw them.
[[gnu::noinline]] void note_failure(const record::Writer& writer,
                                    const record::format::Operation& operation, bool is_in_call) {
  record::shared(writer.header().failed_operations).fetch_add(1);
  if (is_in_call && operation.runtime != record::Runtime::nccl &&
      operation.tag.channel() == record::Channel::collective) {
    mark_group(writer.find_group(operation.group), record::format::kHadFailedCall);
  }
}

void count_waiting(plugin::Session& session, const record::format::Operation& operation,
                   int64_t end) {
  const uint32_t busy_time = operation.busy_time;
  if (operation.parent_distance == 0 && record::format::may_block(operation.tag) &&
      busy_time != record::format::kNeverAwaited)
    plugin::note_waiting(session, operation.thread,
                         operation.start_time + int64_t{busy_time} * 1000, end);
}

}  // namespace

void Future::advance(record::State state) const noexcept {
  using record::State;
  plugin::Session* session = plugin::current_session();
  if (session == nullptr || number_ == 0) return;
  record::format::Operation* operation = session->writer.find_operation(number_);
  if (operation == nullptr) return;

  State current = record::shared(operation->state).load(std::memory_order_relaxed);
  if (current >= state || current >= State::completed) return;
  if (state == State::failed) note_failure(session->writer, *operation, current == State::started);
  if (state >= State::completed) {
    // Another thread's clock may have given the start.
    const int64_t now = std::max(plugin::quick_clock.now(), operation->start_time);
    record::shared(operation->end_time).store(now, std::memory_order_relaxed);
    if (state == State::completed) count_waiting(*session, *operation, now);
  }
  while (current < state && current < State::completed &&
         !record::shared(operation->state).compare_exchange_weak(current, state)) {
  }
}

}  // namespace ranktrace::collectives
