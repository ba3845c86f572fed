// The calls that make and free communicators.
#include "collectives/mpi/hook.h"
#include "common/hash.h"

namespace ranktrace::collectives::mpi {
namespace {

struct Construction {
  Communicator parent;
  Future future;
  uint64_t origin = 0;
};

// A constructor is a collective on its parent, so its sequence number is equal on all members.
Construction begin_on(Call& call, Handle parent_handle, uint8_t flags = 0) {
  const Communicator parent = find_communicator(parent_handle);
  const Future future = call.begin(Description(Kind::create_group, parent).with(flags));
  const uint64_t origin =
      parent.group == nullptr ? 0 : common::mix(parent.group->id, parent.group->collectives);
  return {parent, future, origin};
}

template <typename... Arguments>
int construct(Call& call, Next& next, Handle parent, void* made, Arguments... arguments) {
  if (!call.is_traced()) return next(parent, arguments..., made);
  const Construction construction = begin_on(call, parent);
  const int result = call.finish(next(parent, arguments..., made));
  if (result != kSuccess) return result;
  if (construction.origin == 0) {
    add_communicator_by_members(abi().read(made), -1);
  } else {
    add_communicator(abi().read(made), construction.origin);
  }
  return result;
}

template <typename... Arguments>
int duplicate(Call& call, Next& next, Handle parent, const void* made, const void* request,
              Arguments... arguments) {
  if (!call.is_traced()) return next(parent, arguments...);
  const Construction construction =
      begin_on(call, parent, request == nullptr ? 0 : record::format::kNonBlocking);
  const int result = next(parent, arguments...);
  if (result == kSuccess) add_duplicate(abi().read(made), construction.parent, construction.origin);
  return request == nullptr ? call.finish(result)
                            : posted(call, result, construction.future, request);
}

// `parent` is null if only the new members take part.
template <typename Make>
int construct_by_members(Call& call, const Handle* parent, int tag, const void* made, Make make) {
  if (!call.is_traced()) return make();
  if (parent != nullptr) {
    begin_on(call, *parent);
  } else {
    call.begin(nullptr, {.kind = Kind::create_group});
  }
  const int result = call.finish(make());
  if (result == kSuccess) add_communicator_by_members(abi().read(made), tag);
  return result;
}

int destroy(Call& call, Next& next, void* communicator) {
  if (!call.is_traced() || communicator == nullptr) return next(communicator);
  const Handle handle = abi().read(communicator);
  const Communicator freed = find_communicator(handle);
  call.begin(Description(Kind::free_group, freed));
  call.expect_callbacks(true);
  const int result = call.finish(next(communicator));
  if (result == kSuccess) remove_communicator(handle, freed);
  return result;
}

}  // namespace

// clang-format off
RANKTRACE_MPI(Comm_dup, (Handle comm, void* made), duplicate(call, next, comm, made, nullptr, made))
RANKTRACE_MPI(Comm_dup_with_info, (Handle comm, Handle info, void* made),
    duplicate(call, next, comm, made, nullptr, info, made))
RANKTRACE_MPI(Comm_idup, (Handle comm, void* made, void* request),
    duplicate(call, next, comm, made, request, made, request))
RANKTRACE_MPI(Comm_create, (Handle comm, Handle group, void* made),
    construct(call, next, comm, made, group))
RANKTRACE_MPI(Comm_split, (Handle comm, int color, int key, void* made),
    construct(call, next, comm, made, color, key))
RANKTRACE_MPI(Comm_split_type, (Handle comm, int type, int key, Handle info, void* made),
    construct(call, next, comm, made, type, key, info))
RANKTRACE_MPI(Intercomm_merge, (Handle comm, int high, void* made),
    construct(call, next, comm, made, high))
RANKTRACE_MPI(Cart_create,
    (Handle comm, int dimensions, const int* sizes, const int* periods, int reorder, void* made),
    construct(call, next, comm, made, dimensions, sizes, periods, reorder))
RANKTRACE_MPI(Cart_sub, (Handle comm, const int* kept, void* made),
    construct(call, next, comm, made, kept))
RANKTRACE_MPI(Graph_create,
    (Handle comm, int nodes, const int* index, const int* edges, int reorder, void* made),
    construct(call, next, comm, made, nodes, index, edges, reorder))
RANKTRACE_MPI(Dist_graph_create,
    (Handle comm, int count, const int* sources, const int* degrees, const int* destinations,
     const int* weights, Handle info, int reorder, void* made),
    construct(call, next, comm, made, count, sources, degrees, destinations, weights, info, reorder))
RANKTRACE_MPI(Dist_graph_create_adjacent,
    (Handle comm, int in_degree, const int* sources, const int* in_weights, int out_degree,
     const int* destinations, const int* out_weights, Handle info, int reorder, void* made),
    construct(call, next, comm, made, in_degree, sources, in_weights, out_degree, destinations,
              out_weights, info, reorder))

RANKTRACE_MPI(Comm_create_group, (Handle comm, Handle group, int tag, void* made),
    construct_by_members(call, nullptr, tag, made, [&] { return next(comm, group, tag, made); }))
// Only the leaders' tags are significant, so the id leaves the tag out.
RANKTRACE_MPI(Intercomm_create,
    (Handle comm, int leader, Handle bridge, int remote_leader, int tag, void* made),
    construct_by_members(call, &comm, 0, made,
                         [&] { return next(comm, leader, bridge, remote_leader, tag, made); }))

RANKTRACE_MPI(Comm_free, (void* comm), destroy(call, next, comm))
RANKTRACE_MPI(Comm_disconnect, (void* comm), destroy(call, next, comm))
// clang-format on

}  // namespace ranktrace::collectives::mpi
