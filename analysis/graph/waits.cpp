#include "analysis/graph/waits.h"

#include <algorithm>
#include <map>

#include "analysis/model/operations.h"
#include "common/hash.h"

namespace ranktrace::analysis {

std::vector<Wait> fold_waits(const WaitGraph& graph, std::span<const ActorId> actors) {
  using Key =
      std::tuple<std::vector<NeedId>, std::string_view, uint64_t, uint64_t, int, uint64_t, bool>;
  std::vector<Wait> waits;
  std::map<Key, size_t> by_place;
  std::map<const Stack*, uint64_t> site_keys;
  for (const ActorId id : actors) {
    const Actor& actor = graph.actors[id];
    const Operation& operation = *actor.operation;
    const Operation& place = actor.is_stream ? operation : place_of_wait(*actor.rank, operation);
    const auto [site, is_new_site] = site_keys.try_emplace(place.site.get());
    if (is_new_site) site->second = common::mix_text(0, key_of(site->first));
    std::vector<NeedId> needs = actor.needs;
    std::erase_if(needs, [&](NeedId need) { return graph.needs[need].is_within_rank; });
    const bool is_collective = operation.channel() == Channel::collective;
    const bool has_not_started = actor.start == Start::not_yet;
    const auto [entry, is_new] = by_place.try_emplace(
        {std::move(needs), operation.name, operation.group, is_collective ? operation.sequence : 0,
         is_collective ? 0 : global_peer(*actor.rank, operation), site->second, has_not_started},
        waits.size());
    if (is_new)
      waits.push_back(
          {{}, graph.awaited_by(actor), actor.rank, &operation, &place, has_not_started});
    waits[entry->second].ranks.push_back(actor.rank->rank());
  }
  for (Wait& wait : waits) wait.ranks = sorted_once(std::move(wait.ranks));
  return waits;
}

std::vector<Wait> fold_sibling_groups(std::vector<Wait> waits, const RankSet& culprits) {
  constexpr size_t kFewestFolded = 4;
  using Key = std::tuple<std::string_view, std::string_view, uint64_t, std::string, bool>;
  std::map<Key, std::map<uint64_t, Wait*>> siblings;
  for (Wait& wait : waits) {
    const Operation& operation = *wait.operation;
    const Group* group = wait.rank->find_group(operation.group);
    const auto is_awaited = [&](int rank) {
      return std::binary_search(wait.awaited.begin(), wait.awaited.end(), rank);
    };
    if (group == nullptr || operation.channel() != Channel::collective ||
        std::any_of(culprits.begin(), culprits.end(), is_awaited))
      continue;
    siblings[{operation.name, group->name, operation.sequence, key_of(wait.place->site.get()),
              wait.has_not_started}]
        .try_emplace(group->id, &wait);
  }
  for (const auto& [key, by_group] : siblings) {
    if (by_group.size() < kFewestFolded) continue;
    Wait* first = by_group.begin()->second;
    RankSet ranks;
    RankSet awaited;
    for (const auto& [group, wait] : by_group) {
      first = std::min(first, wait);
      ranks.insert(ranks.end(), wait->ranks.begin(), wait->ranks.end());
      awaited.insert(awaited.end(), wait->awaited.begin(), wait->awaited.end());
      wait->ranks.clear();
    }
    first->ranks = sorted_once(std::move(ranks));
    first->awaited = sorted_once(std::move(awaited));
    first->sibling_groups = by_group.size() - 1;
  }
  std::erase_if(waits, [](const Wait& wait) { return wait.ranks.empty(); });
  return waits;
}

}  // namespace ranktrace::analysis
