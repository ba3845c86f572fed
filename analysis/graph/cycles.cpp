#include "analysis/graph/cycles.h"

#include <algorithm>
#include <utility>

#include "common/timing.h"

namespace ranktrace::analysis {
namespace {

using Marks = std::vector<bool>;

// Starts from the actors that can move, and frees all that they could free. The rest stay marked.
Marks find_hopeless(const WaitGraph& graph, const std::function<bool(const Actor&)>& is_bound) {
  const size_t size = graph.actors.size();
  Marks hopeless(size, true);
  std::vector<std::vector<NeedId>> needs_with(size);
  std::vector<std::vector<ActorId>> waiters_of(graph.needs.size());
  std::vector<size_t> lacking;
  std::vector<ActorId> freed;
  const auto set_free = [&](ActorId actor) {
    if (hopeless[actor]) freed.push_back(actor);
    hopeless[actor] = false;
  };
  for (const Need& need : graph.needs) {
    for (const ActorId actor : need.from) needs_with[actor].push_back(lacking.size());
    lacking.push_back(need.mode == Need::Mode::any ? 1 : need.from.size());
  }
  for (ActorId id = 0; id < size; ++id) {
    const Actor& actor = graph.actors[id];
    if (actor.state == ActorState::ended) continue;
    if (actor.needs.empty() || actor.is_stopped || !graph.has_waited(actor, timing::kSettledWait) ||
        !is_bound(actor)) {
      set_free(id);
    }
    for (const NeedId each : actor.needs) {
      const Need& need = graph.needs[each];
      const bool has_unknown_giver = !need.gaps.empty() || !need.perhaps_from.empty();
      if (need.from.empty() || (need.mode == Need::Mode::any && has_unknown_giver)) set_free(id);
      waiters_of[each].push_back(id);
    }
  }
  while (!freed.empty()) {
    const ActorId actor = freed.back();
    freed.pop_back();
    for (const NeedId need : needs_with[actor]) {
      if (lacking[need] == 0 || --lacking[need] != 0) continue;
      for (const ActorId waiter : waiters_of[need]) set_free(waiter);
    }
  }
  return hopeless;
}

// Drops the actors that nobody waits for, and those that wait only for ranks that have left.
void keep_cycles(const WaitGraph& graph, Marks& kept) {
  for (bool changed = true; std::exchange(changed, false);) {
    Marks is_needed(graph.needs.size());
    Marks leads_on(graph.needs.size());
    Marks is_awaited(kept.size());
    for (ActorId actor = 0; actor < kept.size(); ++actor) {
      for (const NeedId need : graph.actors[actor].needs)
        is_needed[need] = is_needed[need] || kept[actor];
    }
    for (NeedId need = 0; need < graph.needs.size(); ++need) {
      for (const ActorId actor : graph.needs[need].from) {
        is_awaited[actor] = is_awaited[actor] || is_needed[need];
        leads_on[need] = leads_on[need] || kept[actor];
      }
    }
    for (ActorId actor = 0; actor < kept.size(); ++actor) {
      const auto& needs = graph.actors[actor].needs;
      if (!kept[actor] ||
          (is_awaited[actor] &&
           std::any_of(needs.begin(), needs.end(), [&](NeedId need) { return leads_on[need]; })))
        continue;
      kept[actor] = false;
      changed = true;
    }
  }
}

}  // namespace

std::vector<ActorId> find_cycles(const WaitGraph& graph,
                                 const std::function<bool(const Actor&)>& is_bound) {
  Marks kept = find_hopeless(graph, is_bound);
  keep_cycles(graph, kept);
  std::vector<ActorId> cycle;
  for (ActorId actor = 0; actor < kept.size(); ++actor) {
    if (kept[actor]) cycle.push_back(actor);
  }
  return cycle;
}

}  // namespace ranktrace::analysis
