#include "collectives/torch/process_groups.h"

#include "collectives/handle_table.h"

namespace ranktrace::collectives::torch {
namespace {

constinit HandleTable<Group*, 2048> process_groups;

struct World {
  Group* group = nullptr;
  uint64_t salt = 0;  // Names start again at "0" after destroy_process_group.
  int rank = 0;
  bool has_global_ranks = false;
} current_world;

}  // namespace

void begin_world(int rank, int size) {
  const plugin::Session* session = plugin::current_session();
  if (session == nullptr) return;
  const bool global = numbers_ranks_globally(rank, size);
  const uint64_t numbering = common::mix(9, global ? 0 : session->identity().rank + 1);
  const uint64_t salt = common::mix(numbering, count_uses(numbering));
  const RankList members = RankList::counting_to(global ? size : 0);
  current_world = {add_group({.id = salt,
                              .runtime = record::Runtime::torch,
                              .name = "default",
                              .size = size,
                              .own_rank = rank,
                              .is_world = global,
                              .members = members.span(),
                              .remote_members = {}}),
                   salt, rank, global};
}

Group* world() { return current_world.group; }

void add_process_group(const void* address, std::string_view name, std::string_view label,
                       const RankList& members, bool is_world) {
  const auto ranks = members.span();
  const auto own_rank = std::find(ranks.begin(), ranks.end(), current_world.rank) - ranks.begin();
  const uint64_t id = common::mix(common::mix_text(current_world.salt, name), members.digest());
  Group* group =
      is_world ? world()
               : add_group({.id = id,
                            .runtime = record::Runtime::torch,
                            .name = label,
                            .size = static_cast<int>(ranks.size()),
                            .own_rank = static_cast<int>(own_rank),
                            .members = current_world.has_global_ranks ? ranks : ranks.first(0),
                            .remote_members = {}});
  if (!process_groups.insert(reinterpret_cast<uintptr_t>(address), group)) free_group(group);
}

void remove_process_group(const void* address) {
  Group* group = process_groups.take(reinterpret_cast<uintptr_t>(address)).value_or(nullptr);
  if (group == world()) current_world.group = nullptr;
  free_group(group);
}

Group* find_process_group(const void* address) {
  return process_groups.find(reinterpret_cast<uintptr_t>(address)).value_or(nullptr);
}

}  // namespace ranktrace::collectives::torch
