// The making and the end of NCCL's communicators. Every member derives the same id without traffic.
#include "collectives/groups.h"
#include "collectives/nccl/aborts.h"
#include "collectives/nccl/births.h"
#include "collectives/nccl/description.h"
#include "collectives/nccl/hook.h"
#include "collectives/nccl/issued.h"
#include "collectives/values/checks.h"
#include "common/hash.h"
#include "cuda/completion.h"
#include "cuda/devices.h"
#include "cuda/modes.h"
#include "cuda/value_checks.h"
#include "plugin/failures/polling.h"

namespace ranktrace::collectives::nccl {
namespace {

using common::mix;

enum Salt : uint64_t { kInit = 20, kInitAll, kSplit, kShrink, kGrow, kJoin };

uint64_t hash_of(Salt salt, const UniqueId& id) { return common::mix_bytes(salt, &id, sizeof id); }

// The next id of a series that all members step through together.
uint64_t next_id(uint64_t series, int rank) { return mix(series, count_uses(mix(series, rank))); }

bool has_session(int rank, int size, const UniqueId& id) {
  if (plugin::session_if_launched() != nullptr) return true;
  const auto name = common::Text<32>::of("nccl-", common::Hex{hash_of(kInit, id)});
  return rank >= 0 && rank < size && size <= record::format::kMaxRanks &&
         plugin::become_rank(plugin::launch_as(rank, size, name)) != nullptr;
}

// `on` is the group in which the members wait for each other.
template <typename... Passed>
int give_birth(const Call& call, Birth birth, Group* on, Kind kind, Passed... passed) {
  before_birth(birth.where);
  plugin::Session* session = plugin::current_session();
  if (session != nullptr) cuda::note_current_device(*session);
  // NCCL is about to load its own kernels, and none of them can be running yet.
  if (kind == Kind::init && session != nullptr && !has_communicators() && cuda::modes().events &&
      values::checks() != values::ValueChecks::off)
    cuda::prepare_checks();
  birth.future = call.begin(on, {.kind = kind});
  birth.communicator.library = call.real();
  const int result = call.checked(call(passed...), Purpose::work);
  if (session == nullptr) return result;
  const auto parent = find_communicator(birth.parent);
  birth.communicator.context = parent ? parent->context : cuda::note_current_device(*session);
  if (common::is_nccl_refusal(result) && kind != Kind::init) withdraw(birth.future, on);
  after_birth(birth, result, is_in_group());
  return result;
}

template <typename... Passed>
int initialize(const Call& call, Comm* where, int size, int rank, const UniqueId* id,
               Passed... passed) {
  if (!call.is_traced() || id == nullptr || !has_session(rank, size, *id)) return call(passed...);
  Group* group = add_nccl_group(next_id(mix(hash_of(kInit, *id), size), rank), rank, size);
  return give_birth(call, {.where = where, .communicator = {group}}, group, Kind::init, passed...);
}

int initialize_all(const Call& call, Comm* comms, int size, const int* devices) {
  if (!call.is_traced() || !has_session(0, 1, {})) return call(comms, size, devices);
  const auto& identity = plugin::current_session()->identity();
  const uint64_t id = next_id(mix(mix(kInitAll, identity.node), identity.pid), 0);
  const Future future = call.begin(nullptr, {.kind = Kind::init});
  const int result = call.checked(call(comms, size, devices), Purpose::work);
  for (int rank = 0; rank < size && is_accepted(result); ++rank) {
    add_communicator(comms[rank], {add_nccl_group(id, rank, size)});
  }
  future.finish(is_accepted(result));
  return result;
}

int split(const Call& call, Comm comm, int color, int key, Comm* where, void* config) {
  if (!call.is_traced()) return call(comm, color, key, where, config);
  const Communicator parent = ready_communicator(comm);
  Group* on = parent.group;
  const uint64_t series = on == nullptr ? 0 : mix(kSplit, on->id);
  const uint64_t counter = mix(series, on == nullptr ? 0 : on->own_rank);
  const uint64_t id = on == nullptr ? 0 : mix(mix(series, uses_so_far(counter)), color);
  const int result =
      give_birth(call,
                 {.where = where,
                  .parent = comm,
                  .communicator = {.has_private_id = parent.has_private_id, .split_id = id},
                  .yields_nothing = color == kNoColor},
                 on, Kind::create_group, comm, color, key, where, config);
  if (!common::is_nccl_refusal(result)) count_uses(counter);
  return result;
}

void abort_work_of(Comm comm) {
  give_up_work(find_communicator(comm).value_or(Communicator{}).group);
}

// The excluded ranks never call, so the parent's counters stay as they are.
Group* shrunk_group(const Communicator& parent, std::span<const int> excluded) {
  if (parent.group == nullptr) return nullptr;
  uint64_t exclusions = 0;  // A sum, since the list may be in any order.
  int rank = parent.group->own_rank;
  for (const int other : excluded) {
    exclusions += mix(kShrink, other);
    if (other < parent.group->own_rank) --rank;
  }
  Group* group = add_nccl_group(next_id(mix(exclusions, parent.group->id), parent.group->own_rank),
                                rank, parent.group->size - static_cast<int>(excluded.size()));
  if (parent.has_private_id) mark_group(group, record::format::kUnaligned);
  return group;
}

int shrink(const Call& call, Comm comm, int* excluded, int count, Comm* where, void* config,
           int flags) {
  if (!call.is_traced() || excluded == nullptr || count < 0) {
    return call(comm, excluded, count, where, config, flags);
  }
  if ((flags & kShrinkAborts) != 0) abort_work_of(comm);
  const Communicator parent = ready_communicator(comm);
  Group* group = shrunk_group(parent, {excluded, static_cast<size_t>(count)});
  return give_birth(
      call, {.where = where, .parent = comm, .communicator = {group, parent.has_private_id}}, group,
      Kind::init, comm, excluded, count, where, config, flags);
}

// The old members may not have the unique id, and the new ones have nothing else. So the rank that
// makes it notes that the two names mean one group.
std::optional<uint64_t> unshared_join_id;

int make_id_to_grow(const Call& call, Comm comm, UniqueId* id) {
  const int result = call(comm, id);
  if (call.is_traced() && call.checked(result, Purpose::setup) == kSuccess) {
    unshared_join_id = hash_of(kJoin, *id);
  }
  return result;
}

void note_alias(uint64_t alias, const Group* group) {
  Group* entry = group == nullptr ? nullptr : add_group({alias, record::Runtime::nccl});
  if (entry == nullptr) return;
  entry->digest = group->id;
  mark_group(entry, record::format::kAlias);
}

int grow(const Call& call, Comm comm, int size, const UniqueId* id, int rank, Comm* where,
         void* config) {
  if (!call.is_traced() || (comm == nullptr && (id == nullptr || !has_session(rank, size, *id)))) {
    return call(comm, size, id, rank, where, config);
  }
  Group* group = nullptr;
  if (comm == nullptr) {
    group = add_nccl_group(hash_of(kJoin, *id), rank, size);
  } else if (const Group* parent = ready_communicator(comm).group) {
    group =
        add_nccl_group(next_id(mix(kGrow, parent->id), parent->own_rank), parent->own_rank, size);
    const auto made_here = std::exchange(unshared_join_id, std::nullopt);
    if (id != nullptr || made_here)
      note_alias(id != nullptr ? hash_of(kJoin, *id) : *made_here, group);
  }
  const bool ends_later = config != nullptr && static_cast<const Config*>(config)->blocking == 0;
  return give_birth(
      call,
      {.where = where, .parent = comm, .communicator = {group, true}, .ends_later = ends_later},
      group, Kind::init, comm, size, id, rank, where, config);
}

// These block until all members have come. In a group or without blocking they end later, as a
// split without a colour does.
template <typename... More>
int configure(const Call& call, Comm comm, More... more) {
  if (!call.is_traced() || comm == nullptr) return call(comm, more...);
  static Comm no_handle = nullptr;
  return give_birth(call, {.where = &no_handle, .parent = comm, .yields_nothing = true},
                    ready_communicator(comm).group, Kind::configure, comm, more...);
}

// Local, but it may wait for the GPU, and its failure may be the last thing that a rank sees.
template <typename... More>
int release(const Call& call, Comm comm, More... more) {
  if (!call.is_traced() || comm == nullptr) return call(comm, more...);
  const Future future = call.begin(ready_communicator(comm).group, {.kind = Kind::free_group});
  const int result = call.checked(call(comm, more...), Purpose::cleanup);
  future.finish(is_accepted(result));
  return result;
}

enum Closing : uint8_t { kFlushes = 0, kAborts = 1, kFrees = 2 };

template <typename... More>
int close(const Call& call, uint8_t how, Comm comm, More... more) {
  if (!call.is_traced() || comm == nullptr) return call(comm, more...);
  if ((how & kAborts) != 0) {
    drop_births_of(comm);
    abort_work_of(comm);
  }
  const auto known = (how & kAborts) != 0 ? find_communicator(comm) : ready_communicator(comm);
  overtake_issued_on(comm, std::nullopt);
  const Future future = call.begin(known ? known->group : nullptr, {.kind = Kind::free_group});
  // Another thread may be given the same handle as soon as NCCL has freed it.
  const bool was_last = (how & kFrees) != 0 && remove_communicator(comm);
  const int result = call.checked(call(comm, more...), Purpose::cleanup);
  if (result == kInProgress) future.advance(record::State::untracked);
  future.finish(result == kSuccess);
  if ((how & kFrees) == 0 || !known) return result;
  // With work under way or an error, NCCL refuses, and the job aborts the communicator next.
  if (!is_accepted(result)) {
    add_communicator(comm, *known);
  } else {
    free_group(known->group);
    if (was_last) cuda::release_events();
  }
  return result;
}

// The call is not read-only, so the plugin only listens to the job's own.
int poll(const Call& call, Comm comm, int* state) {
  const uint64_t launched = births_launched();
  const int result = call(comm, state);
  if (!call.is_traced() || result != kSuccess || state == nullptr) return result;
  plugin::Polling::note_question();
  if (!is_accepted(*state)) cuda::settle();  // Work that has ended by now is not what failed.
  if (call.checked(*state, Purpose::poll) == kSuccess) call.note_absence_of_errors();
  end_births_of(comm, *state, launched);
  end_issued_on(comm, *state);
  return result;
}

}  // namespace

// clang-format off
RANKTRACE_NCCL(ncclCommInitRank, (Comm* comm, int size, UniqueId id, int rank),
    initialize(call, comm, size, rank, &id, comm, size, id, rank))
RANKTRACE_NCCL(ncclCommInitRankConfig, (Comm* comm, int size, UniqueId id, int rank, void* config),
    initialize(call, comm, size, rank, &id, comm, size, id, rank, config))
RANKTRACE_NCCL(ncclCommInitRankScalable,
    (Comm* comm, int size, int rank, int count, UniqueId* ids, void* config),
    initialize(call, comm, size, rank, count > 0 ? ids : nullptr, comm, size, rank, count, ids, config))
RANKTRACE_NCCL(ncclCommInitAll, (Comm* comms, int size, const int* devices),
    initialize_all(call, comms, size, devices))
RANKTRACE_NCCL(ncclCommSplit, (Comm comm, int color, int key, Comm* made, void* config),
    split(call, comm, color, key, made, config))
RANKTRACE_NCCL(ncclCommShrink,
    (Comm comm, int* excluded, int count, Comm* made, void* config, int flags),
    shrink(call, comm, excluded, count, made, config, flags))
RANKTRACE_NCCL(ncclCommGetUniqueId, (Comm comm, UniqueId* id), make_id_to_grow(call, comm, id))
RANKTRACE_NCCL(ncclCommGrow,
    (Comm comm, int size, const UniqueId* id, int rank, Comm* made, void* config),
    grow(call, comm, size, id, rank, made, config))
RANKTRACE_NCCL(ncclCommWindowRegister, (Comm comm, void* buffer, size_t size, void** window, int flags),
    configure(call, comm, buffer, size, window, flags))
RANKTRACE_NCCL(ncclCommWindowDeregister, (Comm comm, void* window), release(call, comm, window))
RANKTRACE_NCCL(ncclDevCommCreate, (Comm comm, const void* requirements, void* made),
    configure(call, comm, requirements, made))
RANKTRACE_NCCL(ncclDevCommDestroy, (Comm comm, const void* made), release(call, comm, made))
RANKTRACE_NCCL(ncclCommSuspend, (Comm comm, int flags), configure(call, comm, flags))
RANKTRACE_NCCL(ncclCommResume, (Comm comm), configure(call, comm))
RANKTRACE_NCCL(ncclCommFinalize, (Comm comm), close(call, kFlushes, comm))
RANKTRACE_NCCL(ncclCommDestroy, (Comm comm), close(call, kFrees, comm))
RANKTRACE_NCCL(ncclCommAbort, (Comm comm), close(call, kAborts | kFrees, comm))
RANKTRACE_NCCL(ncclCommRevoke, (Comm comm, int flags), close(call, kAborts, comm, flags))
RANKTRACE_NCCL(ncclCommGetAsyncError, (Comm comm, int* state), poll(call, comm, state))
// clang-format on

}  // namespace ranktrace::collectives::nccl
