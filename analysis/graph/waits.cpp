#include "analysis/graph/waits.h"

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
    const bool has_not_started = actor.is_stream && operation.start_on_gpu == Start::not_yet;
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

}  // namespace ranktrace::analysis
