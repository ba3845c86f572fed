// A node or the job's store answers no more, and the rest of the job has failed or waits. No ranks
// are called culprits: a node that is cut off looks the same as one that is down.
#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {

Outcome find_lost_node(const Evidence& evidence) {
  const WaitGraph& graph = evidence.graph;
  const Job& job = evidence.job;
  const Record* cut_off = job.find_cut_off();
  if (job.silent_hosts.empty() && cut_off == nullptr) return {};
  Finding finding{
      .what = found::LostNode{}, .kind = Kind::incomplete, .certainty = Certainty::possible};
  // A job that is stopped as a whole loses its store too.
  const auto has_failed = [&](const Record& rank) {
    return cut_off == nullptr ? ended_badly(rank) : fate_of(rank) == Fate::failed;
  };
  if (std::ranges::any_of(job.ranks, has_failed)) return Outcome::of(finding);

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
  // A healthy job closes its store when rank 0 destroys its groups or leaves.
  const bool may_be_meant =
      cut_off != nullptr && cut_off->meeting.store_loss == format::StoreLoss::closed;
  const int64_t stall = evidence.limits.stall_time;
  if (waiting.empty() ||
      finding.duration < (may_be_meant ? stall : std::min(timing::kLostNode, stall)))
    return {};
  finding.waits = fold_waits(graph, waiting);
  return Outcome::of(std::move(finding));
}

}  // namespace ranktrace::analysis
