// A node gives no records any more, and the rest of the job has failed or waits. Its ranks are not
// called culprits: a node that is cut off looks the same as one that is down.
#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {

Outcome find_lost_node(const Evidence& evidence) {
  const WaitGraph& graph = evidence.graph;
  if (evidence.job.silent_hosts.empty()) return {};
  Finding finding{
      .what = found::LostNode{}, .kind = Kind::incomplete, .certainty = Certainty::possible};
  if (has_failed_rank(evidence.job)) return Outcome::of(finding);

  std::vector<ActorId> waiting;
  for (ActorId leader = 0; leader < graph.rank_count; ++leader) {
    if (!graph.actors[leader].is_held_up()) continue;
    for (const ActorId id : graph.behind(leader)) {
      const auto& needs = graph.actors[id].needs;
      const auto lacks_absent_rank = [&](NeedId need) {
        const auto& gaps = graph.needs[need].gaps;
        return !gaps.empty() && gaps.front().why == Gap::Why::no_record;
      };
      if (std::none_of(needs.begin(), needs.end(), lacks_absent_rank)) continue;
      waiting.push_back(id);
      finding.duration = std::max(finding.duration, graph.actors[id].quiet_time);
      break;
    }
  }
  if (waiting.empty() || finding.duration < std::min(timing::kLostNode, evidence.limits.stall_time))
    return {};
  finding.waits = fold_waits(graph, waiting);
  return Outcome::of(std::move(finding));
}

}  // namespace ranktrace::analysis
