
#include <algorithm>
#include <csignal>
#include <utility>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/waits/stuck.h"

namespace ranktrace::analysis {
namespace {

// An error that came before any rank of its node was asked to stop.
const Record* first_to_fail(const Job& job) {
  RanksByNode asked = ranks_by_node(job, [](const Record& rank) { return rank.stop.time != 0; });
  const Record* first = nullptr;
  for (const Record& rank : job.ranks) {
    const Error* error = fatal_error(rank);
    if (error == nullptr) continue;
    const auto& peers = asked[rank.identity.node];
    const bool follows_stop = std::any_of(peers.begin(), peers.end(), [&](const Record* peer) {
      return follows_stop_request(*peer, error->time);
    });
    if (!follows_stop && (first == nullptr ||
                          (share_clock(rank, *first) && error->time < fatal_error(*first)->time))) {
      first = &rank;
    }
  }
  return first;
}

int64_t longest_wait(const WaitGraph& graph) {
  int64_t longest = 0;
  for (const Actor& actor : graph.leaders()) {
    if (actor.is_held_up()) longest = std::max(longest, actor.quiet_time);
  }
  return longest;
}

Finding broken_communication(const Job& job, const Record& witness) {
  found::BrokenCommunication what;
  for (const Record& rank : job.ranks) {
    if (fate_of(rank) == Fate::failed) what.failed.push_back(rank.rank());
  }
  return {.what = std::move(what),
          .kind = job.missing_ranks().empty() ? Kind::comm_error : Kind::incomplete,
          .witness = &witness,
          .error = fatal_error(witness),
          .operation = open_operation(witness),
          .certainty = Certainty::possible};
}

// MPICH's launcher kills all ranks at once when one dies, and without the plugin it leaves no mark.
bool may_answer_a_death(const Job& job) {
  const Record& first = job.ranks.front();
  const format::Observed& observed = first.observed;
  return first.identity.launcher == record::Launcher::hydra &&
         (observed.launcher_death_time == 0 ||
          observed.launcher_death_time > observed.death_time) &&
         std::all_of(job.ranks.begin(), job.ranks.end(),
                     [](const Record& rank) { return fate_of(rank) == Fate::vanished; });
}

Finding stopped_job(const Evidence& evidence) {
  using Doubt = found::StoppedJob::Doubt;
  const Job& job = evidence.job;
  const auto asked = std::find_if(job.ranks.begin(), job.ranks.end(),
                                  [](const Record& rank) { return rank.stop.time != 0; });
  const bool was_asked = asked != job.ranks.end();
  const bool by_launcher = !was_asked || asked->stop.sender == asked->identity.launcher_pid;
  found::StoppedJob what{.signal = was_asked ? asked->stop.signal : SIGKILL,
                         .longest_wait = longest_wait(evidence.graph)};
  what.doubt = what.longest_wait >= evidence.limits.stall_time ? Doubt::long_wait
               : by_launcher && !job.missing_ranks().empty()   ? Doubt::absent_rank
               : may_answer_a_death(job)                       ? Doubt::launcher_without_plugin
                                                               : Doubt::none;
  if (what.doubt != Doubt::none)
    return {.what = what, .kind = Kind::incomplete, .certainty = Certainty::possible};

  // Whoever stopped the job may have done so because it seemed to hang.
  Finding finding;
  auto stuck = explain_long_waits(job, evidence.graph, timing::kNotableWait);
  if (stuck && !stuck->culprits.empty()) {
    finding = std::move(*stuck);
    what.awaited = std::exchange(finding.culprits, {});
    what.longest_wait = std::exchange(finding.duration, 0);
  }
  finding.what = std::move(what);
  finding.kind = Kind::interrupted;
  return finding;
}

}  // namespace

Outcome find_unexplained_end(const Evidence& evidence) {
  if (!evidence.earlier_findings().empty()) return {};
  if (const Record* witness = first_to_fail(evidence.job))
    return Outcome::of(broken_communication(evidence.job, *witness));
  return has_failed_rank(evidence.job) ? Outcome::of(stopped_job(evidence)) : Outcome();
}

Outcome find_unchecked(const Evidence& evidence) {
  if (!evidence.earlier_findings().empty()) return {};
  std::vector<Gap> gaps = evidence.job.gaps();
  for (const auto& outcome : evidence.earlier_outcomes)
    gaps.insert(gaps.end(), outcome.get().not_checked.begin(), outcome.get().not_checked.end());
  std::erase_if(gaps, [](const Gap& gap) { return !gap.may_hide_a_failure(); });
  if (gaps.empty()) return {};
  return Outcome::of({.what = found::Unchecked{},
                      .kind = Kind::incomplete,
                      .limits = std::move(gaps),
                      .certainty = Certainty::possible});
}

}  // namespace ranktrace::analysis
