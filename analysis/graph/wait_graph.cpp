#include "analysis/graph/wait_graph.h"

#include <algorithm>
#include <set>

namespace ranktrace::analysis {

bool WaitGraph::has_timed_out() const {
  return std::any_of(actors.begin(), actors.end(),
                     [](const Actor& actor) { return actor.has_timed_out; });
}

bool WaitGraph::has_lasting_wait(int64_t limit) const {
  return has_timed_out() ||
         std::any_of(leaders().begin(), leaders().end(), [&](const Actor& actor) {
           return actor.is_held_up() && has_waited(actor, limit);
         });
}

RankSet WaitGraph::ranks_of(std::span<const ActorId> chosen) const {
  std::vector<int> ranks;
  ranks.reserve(chosen.size());
  for (const ActorId actor : chosen) ranks.push_back(actors[actor].rank->rank());
  return sorted_once(std::move(ranks));
}

RankSet WaitGraph::awaited_by(const Actor& actor) const {
  std::vector<ActorId> lacking;
  for (const NeedId each : actor.needs) {
    const Need& need = needs[each];
    if (need.is_within_rank) continue;
    const auto& named = need.from.empty() ? need.perhaps_from : need.from;
    std::copy_if(named.begin(), named.end(), std::back_inserter(lacking), [&](ActorId other) {
      return !actors[other].is_stream || actors[other].rank != actor.rank;
    });
    if (actor.is_stream) break;  // The rest are the other messages of a batch.
  }
  return ranks_of(lacking);
}

bool WaitGraph::lacks(const Actor& actor, ActorId leader) const {
  return std::any_of(actor.needs.begin(), actor.needs.end(), [&](NeedId each) {
    const auto& from = needs[each].from;
    return std::find(from.begin(), from.end(), leader) != from.end();
  });
}

std::vector<ActorId> WaitGraph::behind(ActorId leader) const {
  std::vector<ActorId> found{leader};
  std::set<ActorId> seen;
  const auto visit = [&](const std::vector<ActorId>& others) {
    for (const ActorId other : others) {
      if (other != leader && leader_of(other) == leader && seen.insert(other).second)
        found.push_back(other);
    }
  };
  for (size_t next = 0; next < found.size();) {  // It grows meanwhile.
    const Actor& actor = actors[found[next++]];
    for (const NeedId need : actor.needs) {
      if (needs[need].is_within_rank) visit(needs[need].from);
    }
    visit(actor.may_wait_for);
  }
  // Work that was only posted comes last, however old it is. A GPU's collective is never that.
  const uint64_t awaited = actors[leader].waits() ? actors[leader].operation->number : 0;
  const auto order = [&](ActorId id) {
    const Operation* operation = actors[id].operation;
    const uint64_t number = operation == nullptr ? 0 : operation->number;
    const bool is_collective_on_gpu = actors[id].is_stream && !operation->is_message();
    return std::tuple(number < awaited && !is_collective_on_gpu, number, id == leader);
  };
  std::sort(found.begin(), found.end(),
            [&](ActorId left, ActorId right) { return order(left) < order(right); });
  return found;
}

ActorId WaitGraph::front_of(ActorId leader) const {
  if (!actors[leader].waits() || actors.size() == rank_count) return leader;
  return behind(leader).front();
}

}  // namespace ranktrace::analysis
