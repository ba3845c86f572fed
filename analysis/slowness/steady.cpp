#include "analysis/slowness/steady.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/model/operations.h"

namespace ranktrace::analysis {
namespace {

// The share of the rank's waiting in the ring that went on the chosen operations.
template <typename Choose>
double share_of_waiting(const Record& rank, Choose choose) {
  double chosen = 0;
  double all = 1;
  const int thread = busiest_thread(rank);
  for (const Operation& operation : rank.operations) {
    if (!is_on_timeline(operation, thread) || operation.channel() == Channel::setup) continue;
    const double time = waiting_in(operation).length();
    all += time;
    if (choose(operation)) chosen += time;
  }
  return chosen / all;
}

std::set<int> correspondents_of(const Record& rank) {
  std::set<int> peers;
  for (const Operation& operation : rank.operations) {
    if (operation.is_message() && operation.parent == 0) peers.insert(global_peer(rank, operation));
  }
  return peers;
}

// A root that prepares what it hands out, or a master with its workers, waits less by design.
bool hands_out_work(const Record& suspect, const Record& peer) {
  constexpr size_t kFewestWorkers = 3;  // The middle of a pipeline has two neighbours.
  const bool is_master = correspondents_of(peer) == std::set{suspect.rank()} &&
                         correspondents_of(suspect).size() >= kFewestWorkers;
  return 0.5 <= share_of_waiting(peer, [&](const Operation& operation) {
           if (operation.is_message() || operation.tag.kind == OperationKind::wait)
             return is_master;
           const int root = global_peer(peer, operation);
           return (operation.tag.kind == OperationKind::broadcast ||
                   operation.tag.kind == OperationKind::scatter) &&
                  (root < 0 || root == suspect.rank());
         });
}

// A rank that asks again and again whether its work has ended seems busy, and may be waiting.
bool may_only_poll(const Record& rank, double share_of_time) {
  if (rank.poll_time == 0 || rank.operations.empty()) return false;
  double polled = 0;
  for (const Operation& operation : rank.operations) {
    const bool is_tested = operation.has(format::kPolled) || (operation.runtime == Runtime::mpi &&
                                                              operation.has(format::kNonBlocking) &&
                                                              !operation.has(format::kWaitedFor));
    if (is_tested && operation.state == State::completed)
      polled += static_cast<double>(operation.end_time - operation.start_time);
  }
  return polled * 2 >= share_of_time * static_cast<double>(rank.operations.back().start_time -
                                                           rank.operations.front().start_time);
}

// In how many separate waits of the peer the excess has built up. One long checkpoint is one.
int count_late_rounds(const WaitingCurve& suspect, const WaitingCurve& peer, Interval window,
                      double least) {
  int rounds = 0;
  double reached = 0;
  std::vector<double> ends = peer.ends_in(window);
  ends.push_back(window.end);
  for (const double end : ends) {
    const double excess =
        peer.waited_in({window.start, end}) - suspect.waited_in({window.start, end});
    if (excess < reached + least) continue;
    ++rounds;
    reached = excess;
  }
  return rounds;
}

// It has made up for its excess at other times, in which the job waited just as much.
bool only_has_its_turn(const WaitingCurve& suspect, const WaitingCurve& peer, Interval span,
                       Interval window, double excess) {
  const double waited_outside = suspect.waited_in(span) - suspect.waited_in(window);
  return (peer.waited_in(span) - suspect.waited_in(span)) * 2 < excess &&
         waited_outside * window.length() >=
             0.8 * peer.waited_in(window) * (span.length() - window.length());
}

struct Waited {
  const WaitingCurve* curve;
  double time;
};

std::optional<SteadyDelay> examine(const Job& job, const Waiting& waiting, Interval window,
                                   const StragglerBar& bar) {
  std::vector<Waited> waits;
  for (const WaitingCurve& curve : waiting.curves)
    waits.push_back({&curve, curve.waited_in(window)});
  const auto usual = waits.begin() + std::ssize(waits) / 2;
  std::ranges::nth_element(waits, usual, {}, &Waited::time);
  std::ranges::sort(waits.begin(), usual, {}, &Waited::time);
  const WaitingCurve& peer = *usual->curve;
  // A rank with much less to do than the busiest keeps nobody waiting.
  const double least = std::max({static_cast<double>(bar.cost), window.length() / 10,
                                 (usual->time - waits.front().time) / 2});
  std::vector<Waited> late;
  for (auto suspect = waits.begin(); suspect != usual && usual->time - suspect->time >= least;
       ++suspect) {
    const double excess = usual->time - suspect->time;
    const Record& rank = suspect->curve->rank();
    // It may itself wait for a slower rank without a record.
    if (std::ssize(job.ranks) < job.world_size && suspect->time * 2 >= excess) continue;
    if (peer.spans_steps(window, bar.steps) &&
        count_late_rounds(*suspect->curve, peer, window, excess / bar.steps / 4) >= bar.steps &&
        !only_has_its_turn(*suspect->curve, peer, waiting.span, window, excess) &&
        !hands_out_work(rank, peer.rank()) && !may_only_poll(rank, excess / window.length()))
      late.push_back({suspect->curve, excess});
  }
  if (late.empty()) return std::nullopt;
  RankSet ranks;
  for (const Waited& each : late) ranks.push_back(each.curve->rank().rank());
  return SteadyDelay{explain_excess(job, sorted_once(std::move(ranks)), *late.front().curve, peer,
                                    window, late.front().time),
                     &peer.rank(), window};
}

// The whole run; ever shorter ends of it, for a rank that has turned slow; and its halves and
// quarters, for one that has recovered.
std::vector<Interval> windows_of(Interval span, double shortest) {
  std::vector<Interval> windows;
  for (int cuts = 0; span.length() * std::pow(0.8, cuts) >= shortest; ++cuts)
    windows.push_back({span.end - span.length() * std::pow(0.8, cuts), span.end});
  for (const int parts : {2, 4}) {
    const double length = span.length() / parts;
    for (int half = 0; half < 2 * parts - 2; ++half)
      windows.push_back({span.start + half * length / 2, span.start + half * length / 2 + length});
  }
  return windows;
}

bool are_whole_hosts(const Job& job, const RankSet& ranks) {
  std::set<uint64_t> slow_nodes;
  for (const int rank : ranks) slow_nodes.insert(job.find(rank)->identity.node);
  return ranks.size() > slow_nodes.size() &&
         std::ssize(ranks) == std::ranges::count_if(job.ranks, [&](const Record& rank) {
           return slow_nodes.contains(rank.identity.node);
         });
}

// Stages pass messages along. The replicas of one, if it has any, share a group.
bool are_whole_stages(const Job& job, const RankSet& ranks, const Record& witness,
                      const Record& peer) {
  const auto is_message = [](const Operation& operation) { return operation.is_message(); };
  if (std::ranges::none_of(witness.operations, is_message) ||
      std::ranges::none_of(peer.operations, is_message))
    return false;
  const std::set<int> neighbours = correspondents_of(witness);
  const bool has_replica_that_keeps_up =
      std::ranges::any_of(witness.groups, [&](const Group& group) {
        const std::vector<int> members = group.all_members();
        return group.size < job.world_size && group.collectives > 0 &&
               std::ranges::none_of(members,
                                    [&](int member) { return neighbours.contains(member); }) &&
               !std::ranges::all_of(
                   members, [&](int member) { return std::ranges::binary_search(ranks, member); });
      });
  // In a ring or a grid, no rank is at an end.
  const bool has_end = std::ranges::any_of(
      job.ranks, [](const Record& rank) { return correspondents_of(rank).size() == 1; });
  return neighbours.size() <= 2 && has_end && !has_replica_that_keeps_up;
}

// The call before which the rank spends most of its own time.
const Operation* call_after_most_work(const Record& rank) {
  std::map<const Stack*, double> work;
  const Operation* worst = nullptr;
  double last_end = 0;
  const int thread = busiest_thread(rank);
  for (const Operation& operation : rank.operations) {
    if (!is_on_timeline(operation, thread)) continue;
    const Interval wait = waiting_in(operation);
    if (last_end != 0 && operation.tag.kind != OperationKind::finalize) {
      const double total = work[operation.site.get()] += std::max(wait.start - last_end, 0.0);
      if (worst == nullptr || total >= work[worst->site.get()]) worst = &operation;
    }
    last_end = std::max(last_end, wait.end);
  }
  return worst;
}

}  // namespace

Loss explain_excess(const Job& job, RankSet ranks, const WaitingCurve& witness,
                    const WaitingCurve& peer, Interval window, double excess) {
  const auto is_most_of_it = [&](uint32_t format::Moment::*total) {
    const auto within = [&](const WaitingCurve& curve) {
      return static_cast<double>(curve.totals_at(window.end).*total -
                                 curve.totals_at(window.start).*total);
    };
    return (within(witness) - within(peer)) * common::kMillisecond * 2 >= excess;
  };
  const Record& rank = witness.rank();
  Loss loss{Cause::rank, excess, std::move(ranks), &rank, call_after_most_work(rank)};
  if (is_most_of_it(&format::Moment::loading)) {
    loss.cause = Cause::data_loader;
    loss.site = rank.pace.loader_site.get();
  } else if (is_most_of_it(&format::Moment::collecting)) {
    loss.cause = Cause::garbage_collection;
    loss.site = rank.pace.collection_site.get();
  } else if (are_whole_stages(job, loss.ranks, rank, peer.rank())) {
    loss.cause = Cause::stage;
  } else if (are_whole_hosts(job, loss.ranks)) {
    loss.cause = Cause::host;
  }
  return loss;
}

std::optional<SteadyDelay> find_steady_delay(const Job& job, const Waiting& waiting,
                                             const StragglerBar& bar) {
  for (const Interval window : windows_of(waiting.span, static_cast<double>(bar.cost))) {
    if (auto delay = examine(job, waiting, window, bar)) return delay;
  }
  return std::nullopt;
}

}  // namespace ranktrace::analysis
