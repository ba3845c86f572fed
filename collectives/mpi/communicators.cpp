#include "collectives/mpi/communicators.h"

#include "collectives/groups.h"
#include "collectives/handle_table.h"

namespace ranktrace::collectives::mpi {
namespace {

constinit HandleTable<Communicator, 2048> communicators;
Group* expected_world = nullptr;
bool has_global_ranks = false;

// Under another launcher each process may be rank 0 of its own MPI world.
uint64_t private_salt() { return common::mix(7, plugin::current_session()->identity().rank); }

Group* add_world(int rank, int size) {
  has_global_ranks = numbers_ranks_globally(rank, size);
  const RankList members = RankList::counting_to(has_global_ranks ? size : 0);
  return add_group({.id = common::mix_text(has_global_ranks ? 0 : private_salt(), "MPI_COMM_WORLD"),
                    .name = "MPI_COMM_WORLD",
                    .size = size,
                    .own_rank = rank,
                    .is_world = has_global_ranks,
                    .members = members.span(),
                    .remote_members = {}});
}

RankList world_ranks(Handle handle, int size, int (*group_of)(Handle, Handle*)) {
  const Functions& call = library().call;
  RankList ranks(has_global_ranks ? size : 0);
  const RankList local = RankList::counting_to(ranks.span().size());
  if (ranks.span().empty() || local.span().empty()) return RankList();
  Handle group = 0;
  Handle world = 0;
  group_of(handle, &group);
  call.comm_group(abi().world, &world);
  call.group_translate_ranks(group, size, local.span().data(), world, ranks.span().data());
  call.group_free(&group);
  call.group_free(&world);
  // Spawned and connected processes have no rank in this world.
  const bool all_known = *std::min_element(ranks.span().begin(), ranks.span().end()) >= 0;
  return all_known ? std::move(ranks) : RankList();
}

template <typename Identify>
void add_identified(Handle handle, std::string_view name, Identify identify) {
  if (handle == abi().null_communicator) return;
  Communicator communicator = inspect_communicator(handle);
  const RankList local = world_ranks(handle, communicator.size, library().call.comm_group);
  const RankList remote =
      world_ranks(handle, communicator.remote_size, library().call.comm_remote_group);
  // A sum, since the two sides of an intercommunicator see the lists the other way round.
  const uint64_t members = local.span().empty() ? private_salt() : local.digest() + remote.digest();
  communicator.group = add_group({.id = identify(members),
                                  .name = name,
                                  .size = communicator.size,
                                  .own_rank = communicator.rank,
                                  .members = local.span(),
                                  .remote_members = remote.span()});
  if (!communicators.insert(handle, communicator)) free_group(communicator.group);
}

}  // namespace

Communicator find_communicator(Handle handle) {
  return communicators.find(abi().clean(handle)).value_or(Communicator{});
}

Communicator inspect_communicator(Handle handle) {
  const Functions& call = library().call;
  Communicator communicator;
  int is_inter = 0;
  int topology = 0;
  int weighted = 0;
  call.comm_rank(handle, &communicator.rank);
  call.comm_size(handle, &communicator.size);
  call.comm_test_inter(handle, &is_inter);
  if (is_inter != 0) {
    call.comm_remote_size(handle, &communicator.remote_size);
    return communicator;
  }
  call.topo_test(handle, &topology);
  if (topology == abi().cartesian) {
    call.cartdim_get(handle, &communicator.sources);
    communicator.destinations = communicator.sources *= 2;
  } else if (topology == abi().graph) {
    call.graph_neighbors_count(handle, communicator.rank, &communicator.sources);
    communicator.destinations = communicator.sources;
  } else if (topology == abi().distributed_graph) {
    call.dist_graph_neighbors_count(handle, &communicator.sources, &communicator.destinations,
                                    &weighted);
  }
  return communicator;
}

Group* expect_world(int rank, int size) { return expected_world = add_world(rank, size); }

void add_builtin_communicators() {
  Communicator world = inspect_communicator(abi().world);
  const bool as_expected = expected_world != nullptr && expected_world->size == world.size &&
                           expected_world->own_rank == world.rank;
  world.group = as_expected ? expected_world : add_world(world.rank, world.size);
  communicators.insert(abi().world, world);
  add_identified(abi().self, "MPI_COMM_SELF", [](uint64_t members) { return members; });
}

void add_communicator(Handle handle, uint64_t origin) {
  add_identified(handle, {}, [&](uint64_t members) { return common::mix(origin, members); });
}

void add_communicator_by_members(Handle handle, int tag) {
  add_identified(handle, {}, [&](uint64_t members) {
    const uint64_t key = common::mix(members, static_cast<uint64_t>(tag));
    return common::mix(key, count_uses(key));
  });
}

void add_duplicate(Handle handle, const Communicator& original, uint64_t origin) {
  if (original.size == 0) return;
  Communicator copy = original;
  copy.group = original.group == nullptr ? nullptr : copy_group(*original.group, origin);
  if (!communicators.insert(handle, copy)) free_group(copy.group);
}

void remove_communicator(Handle handle, const Communicator& freed) {
  communicators.take_if(handle,
                        [&](const Communicator& held) { return held.group == freed.group; });
  free_group(freed.group);
}

}  // namespace ranktrace::collectives::mpi
