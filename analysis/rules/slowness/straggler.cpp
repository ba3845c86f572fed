// The rank that waits least, step after step, is the one for which the others wait. Only durations
// are compared, so no two clocks need agree.

#include <algorithm>
#include <map>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {
namespace {

// Sums stop at a year, so that the times of a damaged record cannot overflow them.
constexpr int64_t kLongest = 365 * timing::kDay;

void add_time(int64_t& sum, int64_t time) { sum = std::min(sum + time, kLongest); }

int64_t duration_of(const Operation& operation) {
  return std::clamp<int64_t>(operation.end_time - operation.start_time, 0, kLongest);
}

bool is_sampled(const Operation& operation) {
  return (operation.tag.flags & format::kTimedOnGpu) != 0;
}

int weight_of(const Operation& operation) {
  return is_sampled(operation) ? format::kGpuTimingStride : 1;
}

// The time to a non-blocking call's end is the rank's own work as much as a wait.
bool shows_waiting(const Operation& operation) {
  return operation.state == State::completed &&
         ((operation.tag.flags & format::kNonBlocking) == 0 || is_sampled(operation));
}

// One rank's calls from one site, on one group.
struct CallSiteLateness {
  const Operation* first = nullptr;
  const Operation* last = nullptr;
  const Record* waiter = nullptr;
  int steps = 0;
  int late_steps = 0;
  int64_t cost = 0;
};

struct RankTally {
  std::map<std::pair<uint64_t, const Stack*>, CallSiteLateness> sites;
  int64_t own_waiting = 0;
};

using Tally = std::vector<RankTally>;  // As in `Job::ranks`.

void count_step(const Job& job, const std::vector<Call>& calls, Tally& tally) {
  std::vector<std::pair<int64_t, const Record*>> durations;
  durations.reserve(calls.size());
  for (const auto& [rank, operation] : calls) durations.emplace_back(duration_of(*operation), rank);
  const auto typical = durations.begin() + std::ssize(durations) / 2;
  std::nth_element(durations.begin(), typical, durations.end());
  const int64_t least = std::min_element(durations.begin(), typical + 1)->first;
  const int64_t usual = typical->first;
  for (const auto& [rank, operation] : calls) {
    const int weight = weight_of(*operation);
    RankTally& own = tally[rank - job.ranks.data()];
    CallSiteLateness& lateness = own.sites[{operation->group, operation->site.get()}];
    if (lateness.first == nullptr) lateness.first = operation;
    lateness.last = operation;
    ++lateness.steps;
    add_time(own.own_waiting, (duration_of(*operation) - least) * weight);
    if (usual == least || duration_of(*operation) > least + (usual - least) / 4) continue;
    ++lateness.late_steps;
    add_time(lateness.cost, (usual - duration_of(*operation)) * weight);
    lateness.waiter = typical->second;
  }
}

// In any operation but those that are compared, all of the time may have been a wait for a peer.
int64_t other_waiting(const Record& rank) {
  int64_t waiting = 0;
  for (const Operation& operation : rank.operations) {
    const Group* group = rank.find_group(operation.group);
    const bool is_setup = operation.channel() == Channel::setup || !is_communication(operation);
    if ((is_setup && operation.tag.kind != OperationKind::wait) || operation.parent != 0 ||
        operation.state != State::completed ||
        (group != nullptr && synchronizes(operation, *group)))
      continue;
    if (operation.runtime != Runtime::mpi || shows_waiting(operation))
      add_time(waiting, duration_of(operation));
  }
  return waiting;
}

Tally tally_of(const Job& job, const Alignment& alignment) {
  Tally tally(job.ranks.size());
  for (const auto& [id, group] : alignment) {
    for (const auto& [number, calls] : group.calls) {
      const bool is_comparable = number.first == Channel::collective &&
                                 calls.size() == static_cast<size_t>(group.group().size) &&
                                 synchronizes(*calls.front().operation, group.group()) &&
                                 are_all(calls, shows_waiting);
      if (is_comparable) {
        count_step(job, calls, tally);
      } else if (group.members.size() < static_cast<size_t>(group.group().size)) {
        // It may all have been a wait for a member without a record.
        for (const auto& [rank, operation] : calls) {
          if (shows_waiting(*operation) && synchronizes(*operation, group.group()) &&
              number.first == Channel::collective)
            add_time(tally[job.index_of(*rank)].own_waiting,
                     duration_of(*operation) * weight_of(*operation));
        }
      }
    }
  }
  return tally;
}

int64_t span_of(const CallSiteLateness& lateness) {
  return std::max<int64_t>(lateness.last->end_time - lateness.first->start_time, 1);
}

std::optional<Finding> straggler_above(const Job& job, const Alignment& alignment,
                                       const StragglerBar& bar) {
  const Tally tally = tally_of(job, alignment);
  Finding finding{.kind = Kind::straggler};
  const CallSiteLateness* worst = nullptr;
  for (const Record& rank : job.ranks) {
    const RankTally& own = tally[&rank - job.ranks.data()];
    for (const auto& [site, lateness] : own.sites) {
      // A rank that comes late from a wait of its own only passes the delay on.
      if (lateness.steps < bar.steps || lateness.late_steps * 5 < lateness.steps * 4 ||
          lateness.cost < bar.cost || lateness.cost * 10 < span_of(lateness) ||
          (own.own_waiting + other_waiting(rank)) * 2 >= lateness.cost)
        continue;
      if (finding.culprits.empty() || finding.culprits.back() != rank.rank())
        finding.culprits.push_back(rank.rank());
      if (worst != nullptr && worst->cost >= lateness.cost) continue;
      worst = &lateness;
      finding.witness = &rank;
    }
  }
  if (worst == nullptr) return std::nullopt;
  const int64_t span = span_of(*worst);
  const int64_t cost = std::min(worst->cost, span);
  finding.operation = worst->last;
  finding.what = found::Straggler{worst->waiter, worst->steps, worst->late_steps, cost, span};
  return finding;
}

}  // namespace

Outcome find_straggler(const Evidence& evidence) {
  auto finding = straggler_above(evidence.job, evidence.alignment, {});
  if (!finding) finding = gpu_straggler_above(evidence.job, {});
  if (!finding) return {};
  auto& what = std::get<found::Straggler>(finding->what);
  const int64_t ranks = evidence.job.world_size;
  const int64_t saved = what.cost / ranks * (ranks - std::ssize(finding->culprits));
  what.halves_speed = saved * 2 >= what.span;
  return Outcome::of(std::move(*finding));
}

bool has_straggler(const Job& job, const StragglerBar& bar) {
  return straggler_above(job, align(job), bar) || gpu_straggler_above(job, bar);
}

}  // namespace ranktrace::analysis
