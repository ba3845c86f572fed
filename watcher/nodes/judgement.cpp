#include "watcher/nodes/judgement.h"

#include "analysis/graph/wait_graph.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/rules/diagnose.h"
#include "watcher/announcer.h"
#include "watcher/live/live_evidence.h"

namespace ranktrace::watcher::nodes {
namespace {

using analysis::Finding;
using analysis::Job;

Suspicion suspicion_of(const Finding& finding) {
  if (!finding.shows_trouble()) return {};
  return {static_cast<int>(finding.kind), finding.culprits};
}

Positions cycle_of(const Job& job, const Finding& finding) {
  Positions cycle;
  if (finding.kind != analysis::Kind::deadlock || analysis::has_failed_rank(job)) return cycle;
  for (const analysis::Wait& wait : finding.waits) {
    for (const int rank : wait.ranks) cycle.emplace_back(rank, job.find(rank)->operation_count);
  }
  return cycle;
}

int last_rank_in_log(const Finding& finding) {
  if (finding.culprits.empty()) return kNoRank;
  const analysis::Record& witness = *finding.witness;
  const bool waits_for_reply =
      witness.reports_wanted > witness.reports_printed && witness.observed.death_time == 0;
  return waits_for_reply && is_abrupt(witness.identity.launcher) ? witness.rank() : kNoRank;
}

}  // namespace

Judgement summarize_job(const Job& job, const Finding& finding) {
  Judgement judgement{
      .has_records = true,
      .has_failed_rank = analysis::has_failed_rank(job),
      .has_silent_nodes = !job.silent_hosts.empty(),
      .suspicion = suspicion_of(finding),
      .is_proved = finding.is_proved(),
      .is_hang = finding.is_hang,
      .is_about_long_wait = finding.duration != 0,
      .is_about_silent_nodes = finding.as<analysis::found::LostNode>() != nullptr,
      .cycle = cycle_of(job, finding),
      .stuck_rank_without_stack = lacks_snapshot(finding) ? finding.witness->rank() : kNoRank,
      .last_rank_in_log = last_rank_in_log(finding),
      .stall_time = limits_for(job).stall_time};
  const analysis::WaitGraph graph = analysis::graph_waits(job);
  for (const analysis::Actor& thread : graph.leaders()) {
    if (!thread.is_held_up()) continue;
    judgement.longest_wait = std::max(judgement.longest_wait, thread.quiet_time);
    if (thread.operation->tag.kind == record::OperationKind::new_group)
      judgement.waits_for_new_group = true;
  }
  return judgement;
}

NodeSummary summarize_node(const Job& node, const Finding& finding) {
  NodeSummary summary{.suspicion = suspicion_of(finding),
                      .waits = list_waits(node),
                      .stall_time = limits_for(node).stall_time};
  for (const analysis::Record& rank : node.ranks) {
    if (analysis::breakdown_time(rank)) ++summary.failure_count;
    if (analysis::ended_badly(rank)) summary.failure_count += rank.observed.death_time == 0 ? 1 : 2;
  }
  return summary;
}

std::vector<RankWait> list_waits(const Job& node) {
  std::vector<RankWait> waits;
  const analysis::WaitGraph graph = analysis::graph_waits(node);
  for (const analysis::Actor& thread : graph.leaders()) {
    if (!thread.waits()) continue;
    waits.push_back({.rank = thread.rank->rank(),
                     .position = thread.rank->operation_count,
                     .duration = thread.quiet_time,
                     .is_for_start = thread.operation->tag.kind == record::OperationKind::init});
  }
  return waits;
}

}  // namespace ranktrace::watcher::nodes
