#include "collectives/torch/process_groups.h"

#include "collectives/handle_table.h"
#include "common/timing.h"

namespace ranktrace::collectives::torch {
namespace {

struct BackEnds {
  Group* main = nullptr;
  Group* of_cpu = nullptr;

  void free() const {
    free_group(main);
    free_group(of_cpu);
  }
};

constinit HandleTable<BackEnds, 2048> process_groups;

struct World {
  Group* group = nullptr;
  uint64_t salt = 0;  // Names start again at "0" after destroy_process_group.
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
                   salt, global};
}

Group* world() { return current_world.group; }

void add_process_group(const ProcessGroupFacts& facts, const RankList& members) {
  const auto add = [&](uint64_t id, std::string_view label) {
    Group* group = add_group({.id = id,
                              .runtime = record::Runtime::torch,
                              .name = label,
                              .size = facts.size,
                              .own_rank = facts.own_rank,
                              .members = members.span().first(
                                  current_world.has_global_ranks ? members.span().size() : 0),
                              .remote_members = {}});
    if (members.span().empty()) mark_group(group, record::format::kJoined);
    return group;
  };
  remove_process_group(facts.address);
  const uint64_t id =
      common::mix(common::mix_text(current_world.salt, facts.name), members.digest());
  BackEnds groups{facts.is_world ? world() : add(id, facts.label)};
  groups.of_cpu = groups.main;
  if (!facts.cpu_back_end.empty()) {
    groups.of_cpu = add(common::mix_text(id, facts.cpu_back_end),
                        common::Text<128>::of(facts.label, ':', facts.cpu_back_end));
  }
  for (Group* group : {groups.main, groups.of_cpu}) {
    if (group != nullptr && facts.time_limit_seconds <= timing::kUsualTimeLimit / timing::kSecond)
      group->short_time_limit = static_cast<uint16_t>(facts.time_limit_seconds);
  }
  if (!process_groups.insert(reinterpret_cast<uintptr_t>(facts.address), groups)) groups.free();
}

void remove_process_group(const void* address) {
  const auto groups = process_groups.take(reinterpret_cast<uintptr_t>(address));
  if (!groups) return;
  if (groups->main == world()) current_world.group = nullptr;
  groups->free();
}

Group* find_process_group(const void* address, bool is_on_cpu) {
  const BackEnds groups =
      process_groups.find(reinterpret_cast<uintptr_t>(address)).value_or(BackEnds{});
  return is_on_cpu ? groups.of_cpu : groups.main;
}

}  // namespace ranktrace::collectives::torch
