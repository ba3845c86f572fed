#include "collectives/torch/waits.h"

#include "collectives/future.h"
#include "collectives/operation.h"
#include "common/clock.h"
#include "common/hash.h"
#include "plugin/binding/lookup.h"
#include "plugin/session.h"

namespace ranktrace::collectives::torch {
namespace {

using record::shared;

struct KnownWork {
  const void* work;
  uint64_t operation;
};

// A wait whose entry has been displaced goes unseen, and then proves nothing.
std::array<KnownWork, 1024> known_works;

KnownWork& slot_of(const void* work) {
  return known_works[(common::mix(0, work) >> 32) % known_works.size()];
}

uint64_t operation_of(const void* work) {
  KnownWork& slot = slot_of(work);
  const uint64_t number = shared(slot.operation).load();
  return shared(slot.work).load() == work ? number : 0;
}

// Neither is inlined, so that the hooks can leave the stack by a tail call.
[[gnu::noinline]] void note_wait(const void* work) { note_wait_for(operation_of(work)); }

[[gnu::noinline]] void note_question(const void* work, int64_t milliseconds) {
  const plugin::Session* session = plugin::current_session();
  const uint64_t number = operation_of(work);
  auto* operation =
      session == nullptr || number == 0 ? nullptr : session->writer.find_operation(number);
  if (operation == nullptr || shared(operation->state).load() >= record::State::completed) return;
  shared(operation->tag.flags).fetch_or(record::format::kPolled);
  note_poll(common::roughly_now() +
            std::clamp<int64_t>(milliseconds, 0, INT32_MAX) * common::kMillisecond);
}

}  // namespace

void note_wait_for(uint64_t operation) {
  const plugin::Session* session = plugin::current_session();
  if (session == nullptr || operation == 0) return;
  if (auto* slot = session->writer.find_operation(operation)) {
    shared(slot->tag.flags).fetch_or(record::format::kWaitedFor);
    if (slot->busy_time == record::format::kNeverAwaited &&
        shared(slot->state).load() < record::State::completed) {
      shared(slot->busy_time)
          .store(std::min<int64_t>((common::now() - slot->start_time) / 1000, INT32_MAX));
    }
    Future(operation).advance(record::State::awaited);
  }
}

void note_work(const void* work, uint64_t operation) {
  KnownWork& slot = slot_of(work);
  shared(slot.work).store(nullptr, std::memory_order_relaxed);
  shared(slot.operation).store(operation, std::memory_order_release);
  shared(slot.work).store(work, std::memory_order_release);
}

// A wait with a time limit of its own is a poll.
#define RANKTRACE_WAIT(hook, type)                                                           \
  RANKTRACE_HOOK bool hook(void* work, int64_t limit) asm(type RANKTRACE_WAIT_SIGNATURE);    \
  bool hook(void* work, int64_t limit) {                                                     \
    static constinit plugin::Real<bool(void*, int64_t)> real(type RANKTRACE_WAIT_SIGNATURE); \
    limit == 0 ? note_wait(work) : note_question(work, limit);                               \
    return real(work, limit);                                                                \
  }
#define RANKTRACE_WAIT_SIGNATURE "4waitENSt6chrono8durationIlSt5ratioILl1ELl1000EEEE"

RANKTRACE_HOOK bool hook_is_completed(void* work) asm("_ZN4c10d4Work11isCompletedEv");

bool hook_is_completed(void* work) {
  static constinit plugin::Real<bool(void*)> real("_ZN4c10d4Work11isCompletedEv");
  note_question(work, 0);
  return real(work);
}

RANKTRACE_WAIT(hook_wait, "_ZN4c10d4Work")
RANKTRACE_WAIT(hook_send_wait, "_ZN4c10d16ProcessGroupGloo8SendWork")
RANKTRACE_WAIT(hook_receive_wait, "_ZN4c10d16ProcessGroupGloo8RecvWork")

}  // namespace ranktrace::collectives::torch
