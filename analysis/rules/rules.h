// A rule is a pure function from a job to a finding, in a file of its own.
#pragma once

#include <optional>

#include "analysis/graph/alignment.h"
#include "analysis/graph/waits.h"
#include "analysis/rules/finding.h"

namespace ranktrace::analysis {

struct Limits {
  int64_t stall_time;
};

// As set here, or else as the job had them.
Limits limits_for(const Job& job);

// A rank's own exception, crash, MPI error, abort or non-zero exit.
std::optional<Finding> find_failure(const Job& job);

// A rank whose GPU faulted, once that has ended the job or holds up a peer.
std::optional<Finding> find_gpu_fault(const Job& job);

// A rank that was ended from outside while the others ran.
std::optional<Finding> find_killed(const Job& job);

// A rank that gave an operation no storage, which then hung or failed without naming it.
std::optional<Finding> find_missing_storage(const Job& job);

// A rank whose exception led it into an operation that the others never made.
std::optional<Finding> find_unwinding(const Job& job, bool has_mismatch);

// A rank that finalized or exited while the others still needed it.
std::optional<Finding> find_left_early(const Job& job);

// Ranks that disagree on a collective, or on the size of a message.
std::optional<Finding> find_mismatch(const Job& job, const Alignment& alignment);
std::optional<Finding> find_message_mismatch(const Job& job);

// A cycle of waits that is proved, or has lasted.
std::optional<Finding> find_deadlock(const Job& job, const Waits& waits, const Limits& limits);

// The rank at the end of waits that have lasted; `incomplete` if they lead to none.
std::optional<Finding> find_stuck(const Job& job, const Waits& waits, const Limits& limits);

// A busy node looks at the shared folder more often than this.
inline constexpr int64_t kLostTime = 12 * common::kSecond;

// A node that no longer answers, once the others have failed or waited that long.
std::optional<Finding> find_lost_node(const Job& job, const Waits& waits, const Limits& limits);

// A wait has lasted if it timed out, or passed the stall limit.
bool has_timed_out(const Waits& waits);
bool has_lasted(const Waits& waits, const Limits& limits);

struct StragglerBar {
  int steps = 20;
  int64_t cost = common::kSecond;
};

// A rank that comes last in most steps, at a tenth of the job's time or more.
std::optional<Finding> find_straggler(const Job& job, const Alignment& alignment,
                                      const StragglerBar& bar = {});

// The job ended badly, and no rule has blamed a rank.
std::optional<Finding> find_unexplained(const Job& job, const Limits& limits);

// For a failure or a wait that no rank explains, in a job on several hosts.
void note_network(const Job& job, Finding& finding);

// Runs the rules and picks the cause.
Finding diagnose(const Job& job, const Limits& limits);

// The same, after reading the whole records of the ranks that the finding rests on.
Finding diagnose_in_depth(Job& job, const Limits& limits);

}  // namespace ranktrace::analysis
