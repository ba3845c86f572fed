#include "collectives/nccl/births.h"

#include "common/clock.h"
#include "common/process.h"
#include "common/spin_lock.h"
#include "plugin/binding/lookup.h"
#include "plugin/binding/routing.h"
#include "plugin/identity/process_facts.h"

namespace ranktrace::collectives::nccl {
namespace {

using Hold = common::SpinLock::Hold;

struct Pending {
  Birth birth;
  Comm handle = nullptr;  // Once it is known.
  pid_t thread = 0;
  uint64_t ticket = 0;  // 0 while its group is open.
};

common::SpinLock lock;
constinit std::array<Pending, 128> pending;
std::atomic<size_t> pending_count = 0;
std::atomic<uint64_t> tickets = 0;

// The job's variable may be gone by now.
Comm handle_of(const Pending& entry) {
  Comm handle = entry.handle;
  if (handle == nullptr && !entry.birth.yields_nothing) {
    common::read_own_memory(entry.birth.where, {reinterpret_cast<char*>(&handle), sizeof handle});
  }
  return handle;
}

// NCCL follows the pointer, so it is asked only about a handle that the job has just had in hand.
[[gnu::noinline]] void add_group_of_split(Comm handle, Communicator& known) {
  const auto ask = [&](const char* name) {
    int (*function)(Comm, int*) = nullptr;
    int value = -1;
    if (plugin::bind(function, plugin::sibling_of(known.library, name))) function(handle, &value);
    return value;
  };
  known.group = add_nccl_group(known.split_id, ask("ncclCommUserRank"), ask("ncclCommCount"));
  if (known.group == nullptr) return;
  if (known.has_private_id) mark_group(known.group, record::format::kUnaligned);
  known.split_id = 0;
  add_communicator(handle, known);
}

Communicator with_group(Comm handle) {
  Communicator known = find_communicator(handle).value_or(Communicator{});
  if (known.split_id != 0) add_group_of_split(handle, known);
  return known;
}

void finish(const Birth& birth, Comm handle, bool succeeded) {
  birth.future.finish(succeeded);
  if (!succeeded || handle == nullptr) return;
  add_communicator(handle, birth.communicator);
  record::shared(plugin::current_session()->header().progress.birth_time).store(common::now());
}

// Ends the births that `is_over` picks, given each with its handle so far. It runs outside the
// lock.
template <typename IsOver>
void finish_if(bool succeeded, IsOver is_over) {
  for (size_t index = 0; index < pending.size() && pending_count.load() != 0; ++index) {
    Pending entry;
    {
      const Hold hold(lock);
      entry = pending[index];
    }
    if (entry.thread == 0) continue;
    Comm handle = handle_of(entry);
    if (!is_over(entry, handle)) continue;
    {
      const Hold hold(lock);
      if (pending[index].birth.future.number() != entry.birth.future.number()) continue;
      pending[index] = {};
      pending_count.fetch_sub(1);
    }
    finish(entry.birth, handle, succeeded);
  }
}

bool keep_pending(const Pending& entry) {
  const Hold hold(lock);
  auto* slot = std::find_if(pending.begin(), pending.end(),
                            [](const Pending& each) { return each.thread == 0; });
  if (slot == pending.end()) return false;
  *slot = entry;
  pending_count.fetch_add(1);
  return true;
}

}  // namespace

void before_birth(Comm* where) {
  finish_if(true, [&](const Pending& entry, Comm handle) {
    return entry.birth.where == where && entry.handle == nullptr && handle != nullptr;
  });
}

void after_birth(const Birth& birth, int result, bool in_group) {
  if (!is_accepted(result) || birth.where == nullptr) return finish(birth, nullptr, false);
  // A split that does not block returns success too, and leaves the handle null for now.
  Comm handle = *birth.where;
  if (result == kSuccess && !in_group && !birth.ends_later &&
      (handle != nullptr || birth.yields_nothing)) {
    finish(birth, handle, true);
    with_group(handle);
    return;
  }
  // The job may abort a communicator that is not ready.
  Comm early = birth.parent == nullptr ? handle : nullptr;
  if (early != nullptr) add_communicator(early, birth.communicator);
  if (!keep_pending({birth, early, plugin::thread_id(), in_group ? 0 : tickets.fetch_add(1) + 1})) {
    birth.future.advance(record::State::untracked);
    mark_group(birth.communicator.group, record::format::kUnaligned);
  }
}

void end_births_in_group(int result) {
  const auto is_own = [](const Pending& entry, Comm /*handle*/ = nullptr) {
    return entry.thread == plugin::thread_id() && entry.ticket == 0;
  };
  if (result != kInProgress) return finish_if(result == kSuccess, is_own);
  if (pending_count.load() == 0) return;
  const Hold hold(lock);
  for (Pending& entry : pending) {
    if (is_own(entry)) entry.ticket = tickets.fetch_add(1) + 1;
  }
}

uint64_t births_launched() { return tickets.load(); }

void end_births_of(Comm polled, int state, uint64_t launched_before) {
  if (state == kInProgress) return;
  finish_if(state == kSuccess, [&](const Pending& entry, Comm handle) {
    if (entry.ticket == 0 || entry.ticket > launched_before) return false;
    const bool is_done = handle != nullptr || entry.birth.yields_nothing || state != kSuccess;
    return handle == polled || (entry.birth.parent == polled && is_done);
  });
}

Communicator ready_communicator(Comm comm) {
  if (comm == nullptr) return {};
  finish_if(true,
            [&](const Pending& entry, Comm handle) { return entry.ticket != 0 && handle == comm; });
  return with_group(comm);
}

void drop_births_of(Comm comm) {
  if (comm == nullptr) return;
  finish_if(false, [&](const Pending& entry, Comm handle) {
    return handle == comm || (handle == nullptr && entry.birth.parent == comm);
  });
}

}  // namespace ranktrace::collectives::nccl
