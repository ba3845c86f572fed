// Part of the NCCL test double: the calls that make a communicator.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "api.h"
#include "communicator.h"
#include "errors.h"
#include "exchange.h"
#include "group.h"

namespace nccl_double {
namespace {

using Shared = std::shared_ptr<Communicator>;

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ (value + 0x9e3779b97f4a7c15)) * 0xbf58476d1ce4e5b9;
  return hash ^ (hash >> 31);
}

uint64_t place_in(const ncclUniqueId& id) {
  uint64_t place = 0;
  std::memcpy(&place, id.internal, sizeof place);
  return place;
}

// Without a configuration, a child takes its parent's.
ncclResult_t configure(Communicator& comm, const ncclConfig_t* config, ncclComm_t parent) {
  if (config == nullptr) {
    if (parent != nullptr) comm.blocking = parent->state->blocking;
    return ncclSuccess;
  }
  if (config->magic != NCCL_API_MAGIC) {
    return fail(ncclInvalidArgument, "the configuration lacks NCCL_CONFIG_INITIALIZER");
  }
  comm.blocking = config->blocking != 0;
  // A caller that was built for an older NCCL has a shorter structure.
  const bool has_name = config->size > offsetof(ncclConfig_t, commName);
  if (has_name && config->commName != nullptr) comm.name = config->commName;
  return ncclSuccess;
}

// The profiler plugin hears of a communicator only once all its ranks have come.
ncclResult_t assemble(Communicator& comm) {
  if (const ncclResult_t error = create_event(comm.gpu, comm.last_kernel)) return error;
  if (const ncclResult_t error = open_wire(comm)) return error;
  const char* name = comm.name.empty() ? nullptr : comm.name.c_str();
  comm.profiler.attach(comm.hash, name, comm.size, comm.rank);
  return ncclSuccess;
}

// The handle is written at once, before the ranks meet.
ncclResult_t init(ncclComm_t* out, int size, uint64_t place, int rank, const ncclConfig_t* config,
                  ncclComm_t parent = nullptr) {
  if (out == nullptr) return check_pointer(out, "CommInitRank", "newcomm");
  *out = nullptr;
  const auto comm = std::make_shared<Communicator>();
  const int device = parent != nullptr ? parent->state->gpu.device : kCurrentDevice;
  if (const ncclResult_t error = open_gpu(device, comm->gpu)) return error;
  if (rank < 0 || rank >= size) {
    return fail(ncclInvalidArgument, "Invalid rank requested : %d/%d", rank, size);
  }
  if (const ncclResult_t error = configure(*comm, config, parent)) return error;
  comm->rank = rank;
  comm->size = size;
  comm->place = place;
  comm->hash = mix(place, 0);
  *out = new_handle(comm);
  add_job(comm, [comm] { return assemble(*comm); });
  return ncclSuccess;
}

ncclResult_t init_rank(ncclComm_t* out, int size, const ncclUniqueId& id, int rank,
                       const ncclConfig_t* config) {
  const ncclResult_t result = in_group([&] { return init(out, size, place_in(id), rank, config); });
  return out != nullptr ? result_or_progress(*out, result) : result;
}

// The handle stays null until the child is ready. Another thread writes it, and the parent's mode
// decides whether the call waits for that.
ncclResult_t begin_child(ncclComm_t parent, const char* call, ncclComm_t* out,
                         const ncclConfig_t* config, Communicator& child) {
  if (const ncclResult_t error = check_ready(parent, call)) return error;
  if (out == nullptr) return check_pointer(out, call, "newcomm");
  *out = nullptr;
  child.gpu = parent->state->gpu;
  return configure(child, config, parent);
}

ncclResult_t publish_child(const Shared& child, ncclComm_t* out) {
  const ncclResult_t result = assemble(*child);
  if (result == ncclSuccess) __atomic_store_n(out, new_handle(child), __ATOMIC_RELEASE);
  return result;
}

ncclResult_t split(ncclComm_t comm, Offer mine, ncclComm_t* out, const ncclConfig_t* config) {
  const auto child = std::make_shared<Communicator>();
  if (const ncclResult_t error = begin_child(comm, "CommSplit", out, config, *child)) return error;
  const Shared parent = comm->state;
  const int number = ++parent->children;
  add_job(parent, [=] {
    const uint64_t place = mix(parent->place, number);
    std::vector<Offer> offers;
    if (const ncclResult_t error = meet(*parent, mine, offers)) return error;
    if (mine.color == NCCL_SPLIT_NOCOLOR) return ncclSuccess;
    for (int rank = 0; rank < parent->size; ++rank) {
      if (offers[rank].color != mine.color) continue;
      ++child->size;
      if (std::pair(offers[rank].key, rank) < std::pair(mine.key, parent->rank)) ++child->rank;
    }
    child->place = mix(place, mine.color);
    child->hash = mix(mix(parent->hash, number), mine.color);
    return publish_child(child, out);
  });
  return ncclSuccess;
}

ncclResult_t shrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* out,
                    const ncclConfig_t* config) {
  const auto child = std::make_shared<Communicator>();
  if (const ncclResult_t error = begin_child(comm, "CommShrink", out, config, *child)) return error;
  if (excluded == nullptr) return check_pointer(excluded, "CommShrink", "excludeRanksList");
  if (count <= 0) return ncclInvalidArgument;
  const Shared parent = comm->state;
  // NCCL, too, sorts the caller's own list.
  std::sort(excluded, excluded + count);
  uint64_t place = mix(parent->place, 0);
  child->rank = parent->rank;
  for (int i = 0; i < count; ++i) {
    if (excluded[i] == parent->rank) return ncclInvalidArgument;
    if (excluded[i] < parent->rank) --child->rank;
    place = mix(place, excluded[i]);
  }
  child->size = parent->size - count;
  child->place = mix(place, ++parent->shrinks[place]);
  // In NCCL 2.30.7 all shrinks of one parent have the same hash.
  child->hash = mix(mix(parent->hash, 0), 0);
  add_job(parent, [=] { return publish_child(child, out); });
  return ncclSuccess;
}

// The ranks of the parent can work this out, so only the new ranks need the id.
uint64_t place_of_next_grow(const Communicator& parent) {
  return mix(parent.place, parent.children + 1);
}

ncclResult_t grow(ncclComm_t comm, int size, const ncclUniqueId* id, int rank, ncclComm_t* out,
                  const ncclConfig_t* config) {
  if (comm == nullptr) {
    if (id == nullptr) return check_pointer(id, "CommGrow", "uniqueId");
    return init(out, size, place_in(*id), rank, config);
  }
  if (const ncclResult_t error = check_ready(comm, "CommGrow")) return error;
  Communicator& parent = *comm->state;
  if (rank != -1 || size <= parent.size) {
    return fail(ncclInvalidArgument, "CommGrow : a member must pass rank -1 and a larger size");
  }
  const uint64_t place = place_of_next_grow(parent);
  ++parent.children;
  return init(out, size, place, parent.rank, config, comm);
}

}  // namespace
}  // namespace nccl_double

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
  return nccl_double::init_rank(comm, size, id, rank, nullptr);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return nccl_double::init_rank(comm, size, id, rank, config);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int size, int rank, int id_count,
                                      ncclUniqueId* ids, ncclConfig_t* config) {
  if (id_count <= 0 || id_count > size) {
    return nccl_double::fail(ncclInvalidArgument, "%d ids for %d ranks", id_count, size);
  }
  return nccl_double::init_rank(comm, size, ids[0], rank, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int size, const int* devices) {
  if (comms == nullptr) return nccl_double::check_pointer(comms, "CommInitAll", "comms");
  if (size < 0) return nccl_double::fail(ncclInvalidArgument, "Invalid device count : %d", size);
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  return nccl_double::in_group([&] {
    ncclResult_t result = ncclSuccess;
    for (int rank = 0; rank < size && result == ncclSuccess; ++rank) {
      result = nccl_double::init(&comms[rank], size, nccl_double::place_in(id), rank, nullptr);
      if (result != ncclSuccess) break;
      const int device = devices != nullptr ? devices[rank] : rank;
      result = nccl_double::open_gpu(device, comms[rank]->state->gpu);
    }
    return result;
  });
}

// Split, Shrink and Grow return ncclSuccess even when their work is still in progress.
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child,
                           ncclConfig_t* config) {
  return nccl_double::in_group([&] {
    return nccl_double::split(comm, {color, key}, child, config);
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int count, ncclComm_t* child,
                            ncclConfig_t* config, int flags) {
  if (comm != nullptr && (flags & NCCL_SHRINK_ABORT) != 0) comm->state->interrupt();
  return nccl_double::in_group(
      [&] { return nccl_double::shrink(comm, excluded, count, child, config); });
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id) {
  if (const ncclResult_t error = nccl_double::check_ready(comm, "CommGetUniqueId")) return error;
  if (id == nullptr) return nccl_double::check_pointer(id, "CommGetUniqueId", "uniqueId");
  const uint64_t place = nccl_double::place_of_next_grow(*comm->state);
  *id = {};
  std::memcpy(id->internal, &place, sizeof place);
  return ncclSuccess;
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int size, const ncclUniqueId* id, int rank,
                          ncclComm_t* grown, ncclConfig_t* config) {
  return nccl_double::in_group(
      [&] { return nccl_double::grow(comm, size, id, rank, grown, config); });
}
