#include "collectives/nccl/communicators.h"

#include "collectives/groups.h"
#include "collectives/handle_table.h"
#include "collectives/nccl/pace.h"

namespace ranktrace::collectives::nccl {
namespace {

namespace format = record::format;

constinit HandleTable<Communicator, 2048> communicators;
std::atomic<int> live_count = 0;
std::atomic<bool> has_world = false;

}  // namespace

Group* add_nccl_group(uint64_t id, int rank, int size) {
  const plugin::Session* session = plugin::current_session();
  if (session == nullptr || rank < 0 || rank >= size) return nullptr;
  Group* sibling = session->writer.find_group(id | 1U);
  Group* group =
      add_group({.id = id,
                 .runtime = record::Runtime::nccl,
                 .size = size,
                 .own_rank = rank,
                 .is_world = numbers_ranks_globally(rank, size) && !has_world.exchange(true)});
  if (sibling != nullptr) {
    // This process drives several of its ranks.
    for (Group* each : {sibling, group})
      mark_group(each, format::kUnaligned | format::kLooseMessages);
  }
  return group;
}

void add_communicator(Comm comm, const Communicator& communicator) {
  cuda::set_observer(observe_streams);
  const auto handle = reinterpret_cast<uintptr_t>(comm);
  const bool is_new = !communicators.find(handle);
  if (communicators.insert(handle, communicator)) {
    live_count.fetch_add(is_new ? 1 : 0);
  } else {
    mark_group(communicator.group, format::kUnaligned);
  }
}

std::optional<Communicator> find_communicator(Comm comm) {
  return communicators.find(reinterpret_cast<uintptr_t>(comm));
}

bool has_communicators() { return live_count.load() != 0; }

bool remove_communicator(Comm comm) {
  const auto removed = communicators.take(reinterpret_cast<uintptr_t>(comm));
  return removed && live_count.fetch_sub(1) == 1;
}

}  // namespace ranktrace::collectives::nccl
