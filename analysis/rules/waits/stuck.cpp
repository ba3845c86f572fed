// The others have waited too long, and their waits lead to a host that is outside any operation, or
// to a GPU that does not get on.
#include "analysis/rules/waits/stuck.h"

#include <algorithm>
#include <map>

#include "analysis/graph/chains.h"
#include "analysis/knowledge/evidence.h"

namespace ranktrace::analysis {
namespace {

using Part = found::Standstill::Part;

std::vector<ActorId> lasting_waits(const Job& job, const WaitGraph& graph, int64_t stall_time) {
  const auto leaders = graph.leaders();
  // A stopped process will not arrive by itself, however short the wait has been.
  const bool ended_with_stopped_rank =
      has_failed_rank(job) && std::any_of(leaders.begin(), leaders.end(),
                                          [](const Actor& each) { return each.is_stopped; });
  const int64_t limit = graph.has_timed_out()     ? timing::kSettledWait
                        : ended_with_stopped_rank ? std::min(timing::kSettledWait, stall_time)
                                                  : stall_time;
  std::vector<ActorId> starts;
  for (ActorId id = 0; id < leaders.size(); ++id) {
    const Actor& actor = leaders[id];
    if (actor.is_held_up() && !actor.is_stopped &&
        (actor.has_timed_out || graph.has_waited(actor, limit)))
      starts.push_back(id);
  }
  return starts;
}

found::Standstill standstill_of(const WaitGraph& graph, const ChainEnd& end) {
  const Actor& actor = graph.actors[end.actor];
  const Actor& waiter = graph.actors[end.waiter];
  const Call lacking{waiter.rank, waiter.operation};
  if (actor.is_stopped) return {actor.rank, Part::process, lacking};
  if (!actor.is_stream)
    return {actor.rank, end.is_held_by_gpu ? Part::gpu_under_host : Part::host, lacking};
  return {actor.rank,
          actor.overdue_operations != 0 ? Part::gpu_in_operation : Part::gpu_before_operation,
          {actor.rank, actor.operation}};
}

void name_ends(const WaitGraph& graph, const Chains& chains, Finding& finding) {
  found::Stuck stuck;
  for (const ChainEnd& end : chains.ends)
    (end.is_sure ? finding.culprits : stuck.suspects)
        .push_back(graph.actors[end.actor].rank->rank());
  for (const ChainEnd& end : chains.ends) {
    if (!end.is_sure && !finding.culprits.empty()) continue;
    const found::Standstill& standstill = stuck.standstills.emplace_back(standstill_of(graph, end));
    if (finding.witness != nullptr) continue;
    const Actor& actor = graph.actors[end.actor];
    const bool is_at_gpu = finding.is_at_gpu = standstill.is_at_own_operation();
    finding.witness = actor.rank;
    finding.operation = is_at_gpu ? actor.operation : actor.last_operation;
    finding.snapshot = is_at_gpu ? nullptr : actor.snapshot;
  }
  finding.kind = Kind::stuck;
  finding.what = std::move(stuck);
  if (finding.culprits.empty() || !graph.shows_durations) finding.certainty = Certainty::possible;
}

// A collective in which the GPUs of all its members are waiting.
Call find_started_by_all(const WaitGraph& graph) {
  std::map<std::pair<uint64_t, uint64_t>, int> inside;
  for (const Actor& actor : graph.actors) {
    if (actor.start != Start::seen || !actor.needs.empty() || actor.rank->is_imported() ||
        actor.operation->channel() != Channel::collective)
      continue;
    const Group* group = actor.rank->find_group(actor.operation->group);
    if (group != nullptr && group->size > 1 &&
        ++inside[{group->id, actor.operation->sequence}] == group->size)
      return {actor.rank, actor.operation};
  }
  return {};
}

}  // namespace

std::optional<Finding> explain_long_waits(const Job& job, const WaitGraph& graph,
                                          int64_t stall_time) {
  const std::vector<ActorId> starts = lasting_waits(job, graph, stall_time);
  if (starts.empty()) return std::nullopt;
  const Chains chains = follow_waits(job, graph, starts);
  Finding finding{.waits = fold_waits(graph, chains.waiting),
                  .duration = graph.shows_durations ? chains.duration : 0,
                  .limits = chains.gaps};
  if (!chains.ends.empty()) name_ends(graph, chains, finding);
  finding.waits = fold_sibling_groups(std::move(finding.waits), finding.culprits);
  if (!chains.ends.empty()) return finding;
  const bool timed_out = graph.has_timed_out();
  const bool leads_to_gap = std::any_of(chains.gaps.begin(), chains.gaps.end(), [](const Gap& gap) {
    return gap.why != Gap::Why::start_unseen;
  });
  // An error of the transport says more, and GPUs that are all busy keep nobody waiting.
  const bool has_ended = has_failed_rank(job);
  const Call started = chains.gaps.empty() ? find_started_by_all(graph) : Call{};
  if (!chains.has_operation_under_way
          ? !has_ended
          : timed_out && has_ended && !leads_to_gap && started.operation == nullptr)
    return std::nullopt;
  if (!timed_out && graph.shows_durations && chains.duration < stall_time) return std::nullopt;
  finding.what = found::UnexplainedWait{timed_out, chains.has_operation_under_way, started};
  // Any kernel of a graph may be the one that hangs.
  const bool is_in_transport = started.operation != nullptr
                                   ? !started.operation->is_hidden_in_replay()
                                   : timed_out && !leads_to_gap && chains.has_operation_under_way;
  finding.kind = is_in_transport ? Kind::comm_error : Kind::incomplete;
  finding.certainty = Certainty::possible;
  return finding;
}

Outcome find_stuck(const Evidence& evidence) {
  auto finding = explain_long_waits(evidence.job, evidence.graph, evidence.limits.stall_time);
  const bool is_explained = finding && finding->as<found::UnexplainedWait>() != nullptr &&
                            !evidence.earlier_findings().empty();
  return finding && !is_explained ? Outcome::of(std::move(*finding)) : Outcome();
}

}  // namespace ranktrace::analysis
