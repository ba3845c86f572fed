#include "analysis/rules/diagnose.h"

#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/load/load.h"
#include "analysis/rules/ends/passed_on.h"
#include "analysis/rules/mismatches/tie_break.h"
#include "analysis/rules/rules.h"
#include "analysis/rules/swallowed.h"
#include "common/settings.h"

namespace ranktrace::analysis {
namespace {

// Without a common clock, the finding that came first in the table stands.
bool came_first(const Finding& challenger, const Finding& holder) {
  if (!share_clock(*challenger.witness, *holder.witness)) return false;
  // By the time that a death is seen, a peer may have crashed on the dead rank's memory.
  const Error* fatal = fatal_error(*holder.witness);
  const bool faulted = holder.kind == Kind::cuda_error && holder.witness != challenger.witness &&
                       (fatal == nullptr || fatal->time > challenger.time);
  const bool may_follow_death = challenger.kind == Kind::killed &&
                                (holder.kind == Kind::crash || faulted) &&
                                open_operation(*holder.witness) != nullptr;
  return challenger.time < holder.time + (may_follow_death ? timing::kDeathSeenLate : 0);
}

// A mismatch leaves wrong data behind, on which a rank may fail soon after.
bool explains_failure(const Finding& mismatch, const Finding& failure) {
  constexpr uint64_t kSoon = 3;
  if (mismatch.disputed == nullptr) return false;
  const auto& operations = failure.witness->operations;
  const auto* message = mismatch.as<found::MessageMismatch>();
  const auto own = std::find_if(operations.begin(), operations.end(), [&](const Operation& each) {
    return message != nullptr && !message->reached.empty()
               ? std::ranges::count(message->reached, &each, &Call::operation) != 0
               : has_same_number(each, *mismatch.disputed);
  });
  if (own == operations.end()) return mismatch.is_hang && came_first(mismatch, failure);
  const auto completed_since = std::count_if(own + 1, operations.end(), [](const Operation& each) {
    return each.parent == 0 && each.state == State::completed;
  });
  const bool was_earlier =
      own->start_time <= failure.time &&
      (!share_clock(*mismatch.witness, *failure.witness) || mismatch.time <= failure.time);
  return was_earlier && !own->handling && static_cast<uint64_t>(completed_since) < kSoon;
}

bool is_rank_failure(const Finding& finding) {
  return finding.as<found::GpuFault>() != nullptr || finding.as<found::Failure>() != nullptr ||
         finding.as<found::Killed>() != nullptr;
}

bool is_disagreement(const Finding& finding) {
  return finding.kind == Kind::mismatch && !is_rank_failure(finding);
}

// When a finding takes the place of the best one so far.

bool never(const Finding& /*challenger*/, const Finding& /*holder*/) { return false; }

bool if_it_led_to_the_failure(const Finding& challenger, const Finding& holder) {
  return is_rank_failure(holder) && explains_failure(challenger, holder);
}

bool over_a_failure(const Finding& /*challenger*/, const Finding& holder) {
  return holder.as<found::Failure>() != nullptr;
}

bool also_over_mere_totals(const Finding& challenger, const Finding& holder) {
  return holder.as<found::UnevenTotals>() != nullptr ||
         if_it_led_to_the_failure(challenger, holder);
}

bool over_the_wait_that_it_causes(const Finding& /*challenger*/, const Finding& holder) {
  return holder.as<found::Deadlock>() != nullptr || holder.as<found::LeftEarly>() != nullptr;
}

bool over_a_disagreement(const Finding& /*challenger*/, const Finding& holder) {
  return is_disagreement(holder);
}

// A rank that is blamed already left because of that, unless it only crashed on its way out.
bool if_it_left_first(const Finding& challenger, const Finding& holder) {
  if (is_disagreement(holder)) return false;
  if (challenger.blames(holder.witness->rank()) && crash_in_shutdown(*holder.witness) != nullptr)
    return true;
  return challenger.witness != holder.witness && came_first(challenger, holder);
}

bool over_waits_without_a_culprit(const Finding& /*challenger*/, const Finding& holder) {
  return holder.culprits.empty() &&
         (holder.kind == Kind::stuck || holder.as<found::UnexplainedWait>() != nullptr);
}

// A rank that has lost its network may seem stuck while it handles the error.
bool over_waits_that_it_explains(const Finding& challenger, const Finding& holder) {
  return over_waits_without_a_culprit(challenger, holder) ||
         (holder.kind == Kind::stuck && holder.culprits == challenger.culprits);
}

// Whoever stopped the job may have done so because of this.
bool over_an_interruption(const Finding& /*challenger*/, const Finding& holder) {
  return holder.kind == Kind::interrupted;
}

bool if_it_used_up_the_time(const Finding& challenger, const Finding& holder) {
  return over_an_interruption(challenger, holder) &&
         challenger.as<found::Straggler>()->halves_speed;
}

bool over_the_failure_that_it_explains(const Finding& challenger, const Finding& holder) {
  const bool is_own_end =
      holder.as<found::Failure>() != nullptr || holder.as<found::LeftEarly>() != nullptr;
  return over_an_interruption(challenger, holder) ||
         (is_own_end && holder.witness == challenger.as<found::BadInput>()->failed_rank);
}

struct Rule {
  Outcome (*find)(const Evidence&);
  bool (*takes_over)(const Finding& challenger, const Finding& holder);
};

// Causes come before symptoms. The first finding is the verdict, unless a later one takes over.
constexpr std::array kRules{
    Rule{find_gpu_fault, never},
    Rule{find_failure, came_first},
    Rule{find_escaped, came_first},
    Rule{find_exhaustion, over_a_failure},
    Rule{find_killed, came_first},
    Rule{find_skipped_group, if_it_led_to_the_failure},
    Rule{find_mismatches, if_it_led_to_the_failure},
    Rule{find_uneven_blocks, also_over_mere_totals},
    Rule{find_unfitting_sides, if_it_led_to_the_failure},
    Rule{find_message_mismatch, if_it_led_to_the_failure},
    Rule{find_missing_storage, over_a_disagreement},
    Rule{find_unwinding, over_a_disagreement},
    Rule{find_left_early, if_it_left_first},
    Rule{find_deadlock, never},
    Rule{find_unmatched_message, over_the_wait_that_it_causes},
    Rule{find_stuck, never},
    Rule{find_transport_failure, over_waits_that_it_explains},
    Rule{find_lost_node, over_waits_without_a_culprit},
    Rule{find_misuse, never},
    Rule{find_unexplained_end, never},
    Rule{find_bad_input, over_the_failure_that_it_explains},
    Rule{find_drift, over_an_interruption},
    Rule{find_swapped_keys, over_an_interruption},
    Rule{find_straggler, if_it_used_up_the_time},
    Rule{find_unchecked, never},
};

// An exit, an abort or an exception may only be what the job made of a failed call.
void name_gpu_cause(Finding& finding) {
  if (finding.kind != Kind::exception && finding.kind != Kind::crash &&
      finding.kind != Kind::exited)
    return;
  const Error* call = failed_gpu_call_before(*finding.witness, finding.error);
  const Error* told = call != nullptr ? call : finding.error;
  const bool is_cuda =
      told != nullptr && (told->kind == ErrorKind::cuda_error || cuda_error_in(*told));
  if (call != nullptr || is_cuda) finding.kind = is_cuda ? Kind::cuda_error : Kind::comm_error;
}

// A walk over a large job mostly waits for memory, so the walks may go side by side.
std::launch policy_for(const Job& job) {
  constexpr size_t kWorthThreads = 100'000;
  size_t operations = 0;
  for (const Record& rank : job.ranks) operations += rank.operations.size();
  return operations < kWorthThreads ? std::launch::deferred
                                    : std::launch::async | std::launch::deferred;
}

}  // namespace

std::vector<const Finding*> Evidence::earlier_findings() const {
  std::vector<const Finding*> findings;
  for (const auto& outcome : earlier_outcomes) {
    for (const Finding& finding : outcome.get().findings) findings.push_back(&finding);
  }
  return findings;
}

Limits limits_for(const Job& job) {
  const int64_t of_job = job.ranks.empty() ? 0 : job.ranks.front().stall_time;
  if (of_job > 0 && common::text_of(common::setting::kStallSeconds).empty()) return {of_job};
  return {common::duration_of(common::setting::kStallSeconds)};
}

Diagnosis diagnose(const Job& job, const Limits& limits) {
  const std::launch policy = policy_for(job);
  auto aligning = std::async(policy, [&] { return align(job); });
  const std::shared_future<Matching> matching = std::async(policy, match_messages, std::cref(job));
  const WaitGraph graph = graph_waits(job);
  const Alignment alignment = aligning.get();
  std::array<std::shared_future<Outcome>, kRules.size()> outcomes;
  for (size_t index = 0; index < kRules.size(); ++index) {
    const Evidence evidence{job,      limits, alignment,
                            matching, graph,  std::span(outcomes).first(index)};
    outcomes[index] = std::async(policy, kRules[index].find, evidence);
  }

  std::vector<Finding> findings;
  std::vector<Gap> gaps = job.gaps();
  size_t best = 0;
  for (size_t index = 0; index < kRules.size(); ++index) {
    const Outcome& outcome = outcomes[index].get();
    gaps.insert(gaps.end(), outcome.not_checked.begin(), outcome.not_checked.end());
    for (const Finding& finding : outcome.findings) {
      if (!findings.empty() && kRules[index].takes_over(finding, findings[best]))
        best = findings.size();
      findings.push_back(finding);
    }
  }
  Diagnosis diagnosis;
  if (!findings.empty()) {
    static_cast<Finding&>(diagnosis) = std::move(findings[best]);
    findings.erase(findings.begin() + static_cast<ptrdiff_t>(best));
  }
  name_gpu_cause(diagnosis);
  // A mismatch that ended no wait itself may have led to a hang. A cycle across nodes takes a
  // second round to prove, which only a verdict gets.
  if (is_disagreement(diagnosis)) {
    diagnosis.is_hang =
        diagnosis.is_hang || std::ranges::any_of(findings, [](const Finding& other) {
          return other.is_hang &&
                 (other.kind != Kind::deadlock || other.witness->meeting.round == 0);
        });
  }
  // A chain cannot tell an absent rank from one on a silent node, and the job has listed both.
  std::copy_if(diagnosis.limits.begin(), diagnosis.limits.end(), std::back_inserter(gaps),
               [](const Gap& gap) { return gap.why != Gap::Why::no_record; });
  diagnosis.others = std::move(findings);
  diagnosis.gaps = merged(std::move(gaps));
  break_tie(job, diagnosis);
  trace_passed_on_error(job, diagnosis);
  name_swallowed_cause(job, diagnosis);
  return diagnosis;
}

Diagnosis diagnose_in_depth(Job& job, const Limits& limits) {
  constexpr size_t kMaxRanks = 16;
  Diagnosis diagnosis = diagnose(job, limits);
  std::vector<int> ranks;
  if (diagnosis.witness != nullptr) ranks.push_back(diagnosis.witness->rank());
  if (const auto* straggler = diagnosis.as<found::Straggler>();
      straggler != nullptr && straggler->peer != nullptr)
    ranks.push_back(straggler->peer->rank());
  for (const Side& side : diagnosis.sides) ranks.push_back(side.call.rank->rank());
  for (const Wait& wait : diagnosis.waits) ranks.push_back(wait.rank->rank());
  ranks.resize(std::min(ranks.size(), kMaxRanks));
  return read_whole_records(job, ranks) ? diagnose(job, limits) : diagnosis;
}

}  // namespace ranktrace::analysis
