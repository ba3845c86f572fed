// A node gives no records any more, and the rest of the job has failed or waits. Its ranks are not
// called culprits: a node that is cut off looks the same as one that is down.
#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"
#include "report/verdict/wait_sides.h"
#include "report/words/words.h"

namespace ranktrace::analysis {

std::optional<Finding> find_lost_node(const Job& job, const Waits& waits, const Limits& limits) {
  if (job.silent_hosts.empty()) return std::nullopt;
  Finding finding{
      .kind = Kind::incomplete,
      .claim = name_hosts(job.silent_hosts) + " stopped answering",
      .notes =
          {"the node may be down, or cut off from the shared folder; or its watcher was killed"},
      .names_silent_hosts = true};
  if (has_failed_rank(job)) return finding;

  std::vector<size_t> waiting;
  for (size_t index = 0; index < waits.standings.size(); ++index) {
    const Standing& standing = waits.standings[index];
    if (!standing.is_held_up() ||
        std::none_of(standing.needs.begin(), standing.needs.end(),
                     [&](size_t need) { return waits.needs[need].has_unknown_rank; }))
      continue;
    waiting.push_back(index);
    finding.duration = std::max(finding.duration, standing.quiet_time);
  }
  if (waiting.empty() || finding.duration < std::min(kLostTime, limits.stall_time))
    return std::nullopt;
  finding.sides = sides_of_waits(waits, waiting);
  return finding;
}

}  // namespace ranktrace::analysis
