// A rule is a pure function from the evidence to its findings, in a file of its own. The table in
// diagnose.cpp lists and ranks them. On a large job they run side by side.
#pragma once

#include <future>

#include "analysis/graph/matching.h"
#include "analysis/rules/diagnose.h"
#include "analysis/slowness/steady.h"
#include "common/timing.h"

namespace ranktrace::analysis {

struct Outcome {
  std::vector<Finding> findings;
  std::vector<Gap> not_checked;  // Besides the job's own gaps.

  static Outcome of(Finding finding) {
    Outcome outcome;
    outcome.findings.push_back(std::move(finding));
    return outcome;
  }
};

struct Evidence {
  const Job& job;
  const Limits& limits;
  const Alignment& alignment;
  const std::shared_future<Matching>& matching;
  const WaitGraph& graph;
  std::span<const std::shared_future<Outcome>> earlier_outcomes;

  // Waits for the rules before this one.
  [[nodiscard]] std::vector<const Finding*> earlier_findings() const;
};

// A rank whose GPU faulted, once that has ended the job or holds up a peer.
Outcome find_gpu_fault(const Evidence& evidence);

// A rank's own exception, crash, MPI error, abort or non-zero exit.
Outcome find_failure(const Evidence& evidence);

// An exception that ended the job's function in a pool's worker, which then caught it.
Outcome find_escaped(const Evidence& evidence);

// A rank that was ended from outside while the others ran.
Outcome find_killed(const Evidence& evidence);

// A rank that gave an operation no storage, which then hung or failed without naming it.
Outcome find_missing_storage(const Evidence& evidence);

// A rank whose exception led it into an operation that the others never made.
Outcome find_unwinding(const Evidence& evidence);

// A rank that finalized or exited while the others still needed it.
Outcome find_left_early(const Evidence& evidence);

// A rank that left out a call of new_group, so that its later groups are the wrong ones.
Outcome find_skipped_group(const Evidence& evidence);

// Ranks that disagree on a collective, or on the size or type of a message.
Outcome find_mismatches(const Evidence& evidence);
Outcome find_message_mismatch(const Evidence& evidence);

// Counts of an uneven collective that do not fit, and a call whose two sides do not.
Outcome find_uneven_blocks(const Evidence& evidence);
Outcome find_unfitting_sides(const Evidence& evidence);

// A message that no receive will ever take.
Outcome find_unmatched_message(const Evidence& evidence);

// A call that MPI forbids at that time or place.
Outcome find_misuse(const Evidence& evidence);

// Ranks that failed because they had kept too many of MPI's objects.
Outcome find_exhaustion(const Evidence& evidence);

// A cycle of waits that is proved, or has lasted.
Outcome find_deadlock(const Evidence& evidence);

// The ranks at the ends of waits that have lasted, or the waits alone if they lead to none.
Outcome find_stuck(const Evidence& evidence);

// A rank whose own transport failed first.
Outcome find_transport_failure(const Evidence& evidence);

// A node that no longer answers, once the others have failed or waited long enough.
Outcome find_lost_node(const Evidence& evidence);

// The job ended badly, and no other rule has found anything.
Outcome find_unexplained_end(const Evidence& evidence);

// The rank that first gave a NaN or an infinity to a reduction, if the job did not recover.
Outcome find_bad_input(const Evidence& evidence);

// Results of a collective, or replicas of a model, that differ between the ranks.
Outcome find_drift(const Evidence& evidence);

// Ranks that go through the same keys in different orders, with a collective for each.
Outcome find_swapped_keys(const Evidence& evidence);

// Imbalance that lasts, at a tenth of the job's time or more.
Outcome find_straggler(const Evidence& evidence);

// Whether some ranks are steadily slow.
bool has_straggler(const Job& job, const StragglerBar& bar);

// One for which GPUs wait, and not hosts.
std::optional<Finding> gpu_straggler_above(const Job& job, const StragglerBar& bar);

// Nothing else was found, and a gap may hide a failure.
Outcome find_unchecked(const Evidence& evidence);

}  // namespace ranktrace::analysis
