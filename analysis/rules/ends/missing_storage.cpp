#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {

Outcome find_missing_storage(const Evidence& evidence) {
  const Job& job = evidence.job;
  const bool job_failed = has_failed_rank(job);
  Finding finding{.what = found::MissingStorage{}, .kind = Kind::comm_error};
  for (const Record& rank : job.ranks) {
    const Operation* operation = unfinished_without_storage(rank);
    const bool still_waits = fate_of(rank) == Fate::running && operation != nullptr &&
                             operation == open_operation(rank) && operation->state != State::failed;
    if (operation == nullptr || !(job_failed || still_waits)) continue;
    finding.culprits.push_back(rank.rank());
    if (finding.witness != nullptr) continue;
    finding.witness = &rank;
    finding.time = operation->start_time;
    finding.operation = operation;
  }
  return finding.witness == nullptr ? Outcome() : Outcome::of(std::move(finding));
}

}  // namespace ranktrace::analysis
