#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"
#include "report/words/words.h"

namespace ranktrace::analysis {

std::optional<Finding> find_missing_storage(const Job& job) {
  const bool job_failed = has_failed_rank(job);
  Finding finding{.kind = Kind::comm_error};
  for (const Record& rank : job.ranks) {
    const Operation* operation = unfinished_without_storage(rank);
    const bool still_waits = fate_of(rank) == Fate::running && operation == open_operation(rank) &&
                             operation != nullptr && operation->state != record::State::failed;
    if (operation == nullptr || !(job_failed || still_waits)) continue;
    finding.culprits.push_back(rank.rank());
    if (finding.witness != nullptr) continue;
    finding.witness = &rank;
    finding.time = operation->start_time;
    finding.operation = operation;
    finding.claim = "gave " + name_operation(rank, *operation) + " a buffer without storage";
  }
  return finding.witness == nullptr ? std::nullopt : std::optional(finding);
}

}  // namespace ranktrace::analysis
