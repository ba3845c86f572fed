#include "plugin/python/raises/lifetimes.h"

#include <new>

#include "common/files.h"
#include "common/settings.h"
#include "common/spin_lock.h"
#include "plugin/identity/process_facts.h"
#include "plugin/python/api.h"
#include "plugin/python/raises/raise_table.h"
#include "plugin/python/raises/type_hooks.h"
#include "plugin/quick_clock.h"
#include "plugin/stacks/guarded.h"
#include "plugin/stacks/side_stack.h"

namespace ranktrace::plugin::python {
namespace {

struct Life {
  const void* exception;
  Birth birth;
  RaiseTable::Receipt receipt;  // If it was recorded while it lived.
  uint8_t looks_left;           // It may have been made, and not yet raised.
};

constexpr uint8_t kLooks = 2;

// A forked child has another session, and starts anew if it gets one.
struct Watch {
  common::SpinLock lock;
  std::array<Life, 64> lives{};  // The oldest first.
  size_t life_count = 0;
  RaiseTable table;
};

constinit Watch watch;
std::atomic<Session*> watched_session = nullptr;
std::atomic<Session*> asked_session = nullptr;

Session* session_of_watch() {
  Session* session = watched_session.load(std::memory_order_relaxed);
  return session == current_session() ? session : nullptr;
}

[[gnu::always_inline]] inline Birth birth_now(const Session& session) {
  return {session.writer.position(),
          record::shared(session.header().interpreter.steps.count).load(), quick_clock.now(),
          thread_id()};
}

void forget(size_t index) {
  for (--watch.life_count; index < watch.life_count; ++index)
    watch.lives[index] = watch.lives[index + 1];
}

void record_living(Session& session, Life& life) {
  if (life.looks_left == 0) return;
  --life.looks_left;
  life.receipt = watch.table.add(session, life.exception, life.birth, Holder::unknown);
  if (life.receipt) life.looks_left = 0;
}

// Those that are recorded already go first.
void make_room(Session& session) {
  const auto* done =
      std::ranges::find_if(watch.lives, [](const Life& life) { return life.looks_left == 0; });
  const size_t index = done == watch.lives.end() ? 0 : done - watch.lives.begin();
  record_living(session, watch.lives[index]);
  forget(index);
}

void watch_soon() {
  Session* session = current_session();
  are_raises_behind = false;
  if (asked_session.exchange(session) == session || api()->is_initialized() == 0) return;
  api()->add_pending_call(
      [](void* /*unused*/) {
        watch_raises();
        return 0;
      },
      nullptr);
}

}  // namespace

std::atomic<bool> are_raises_behind = true;

void watch_raises() {
  Session* session = current_session();
  if (session == nullptr || session == watched_session.load() || api()->layout == nullptr ||
      session->header().end.shutdown_time != 0 || !common::is_on(common::setting::kPythonRaises))
    return;
  const KeepPythonError keep;
  if (watched_session.load() != nullptr) new (&watch) Watch;
  hook_exception_types();
  watched_session = session;
}

void stop_watching_raises() {
  if (session_of_watch() == nullptr) return;
  record_living_raises();
  const common::SpinLock::Hold hold(watch.lock);
  watch.life_count = 0;
  watched_session = nullptr;
}

void note_birth(const void* exception) {
  Session* session = session_of_watch();
  if (session == nullptr) return;
  const common::SpinLock::Hold hold(watch.lock);
  if (watch.life_count == watch.lives.size()) make_room(*session);
  watch.lives[watch.life_count++] = {exception, birth_now(*session), {}, kLooks};
  are_raises_behind.store(true, std::memory_order_relaxed);
}

void note_death(const void* exception, bool was_seen) {
  Session* session = session_of_watch();
  if (session == nullptr) return;
  const common::SpinLock::Hold hold(watch.lock);
  size_t index = watch.life_count;
  while (index > 0 && watch.lives[index - 1].exception != exception) --index;
  if (index == 0) {
    if (!was_seen) watch.table.add(*session, exception, birth_now(*session), Holder::this_thread);
    return;
  }
  const Life& life = watch.lives[index - 1];
  if (life.receipt) {
    watch.table.settle(*session, exception, life.birth, life.receipt);
  } else if (!watch.table.count_in_burst(exception, life.birth)) {
    watch.table.add(*session, exception, life.birth, Holder::this_thread);
  }
  forget(index - 1);
  if (watch.life_count == 0) are_raises_behind.store(false, std::memory_order_relaxed);
}

void record_living_raises() {
  if (api() == nullptr) return;
  Session* session = session_of_watch();
  if (session == nullptr) return watch_soon();
  // The holder may be this very thread, under a signal handler.
  if (!watch.lock.try_take()) return;
  const std::span lives = std::span(watch.lives).first(watch.life_count);
  const auto is_behind = [](const Life& life) { return life.looks_left != 0; };
  // The lock keeps an exception alive, but not a traceback that another thread replaces.
  if (std::ranges::any_of(lives, is_behind) && (holds_gil() || process_facts().preloaded)) {
    const common::KeepErrno keep;
    on_side_stack([&] {
      for (Life& life : lives) {
        if (is_behind(life)) survive([&] { record_living(*session, life); });
      }
    });
  }
  are_raises_behind = process_facts().preloaded && std::ranges::any_of(lives, is_behind);
  watch.lock.give_back();
}

}  // namespace ranktrace::plugin::python
