// Hosts only queue their collectives, so it is the GPUs that wait. The checkpoints of a group say
// for how long each member's did, however many collectives a step has and however short the ring
// is.

#include <algorithm>
#include <map>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {
namespace {

// In nanoseconds.
struct Spent {
  double in_group = 0;
  double elsewhere = 0;
  double computing = 0;

  Spent operator-(const Spent& other) const {
    return {in_group - other.in_group, elsewhere - other.elsewhere, computing - other.computing};
  }
};

// One rank's checkpoints on one group, in order.
struct Curve {
  const Record* rank;
  std::vector<const Checkpoint*> points;

  // Ranks need not have kept the same checkpoints, so one between two is taken to lie on a line.
  [[nodiscard]] Spent at(uint64_t sequence) const {
    const auto next = std::ranges::lower_bound(points, sequence, {}, &Checkpoint::sequence);
    const Checkpoint& after = **next;
    const Checkpoint& before = next == points.begin() ? after : **(next - 1);
    const double share = after.sequence == sequence
                             ? 1
                             : static_cast<double>(sequence - before.sequence) /
                                   static_cast<double>(after.sequence - before.sequence);
    const auto total = [&](uint32_t Checkpoint::*part) {
      return (before.*part - points.front()->*part + share * (after.*part - before.*part)) *
             common::kMillisecond;
    };
    return {total(&Checkpoint::in_group), total(&Checkpoint::elsewhere),
            total(&Checkpoint::computing)};
  }
  [[nodiscard]] Spent between(uint64_t first, uint64_t last) const { return at(last) - at(first); }
};

using Points = std::span<const Checkpoint* const>;

// How much longer the peer waited in the group. A rank that was late because it waited elsewhere
// only passed the delay on.
double lateness_of(const Curve& suspect, const Curve& peer, uint64_t first, uint64_t last) {
  const Spent excess = suspect.between(first, last) - peer.between(first, last);
  return -excess.in_group - std::max(excess.elsewhere, 0.0);
}

// Cuts the span into stretches of about equal `measure`, and counts those in which the suspect is
// late. One long checkpoint or evaluation falls into a single stretch.
template <typename Measure>
int count_late_stretches(const Curve& suspect, const Curve& peer, Points span, int stretches,
                         Measure measure) {
  int late = 0;
  const auto stretch_of = [&](size_t index) {
    return static_cast<int>(stretches * (measure(index) - measure(0)) /
                            (measure(span.size() - 1) - measure(0)));
  };
  for (size_t start = 0, end = 1; end < span.size(); ++end) {
    if (stretch_of(end) == stretch_of(start)) continue;
    const double lateness = lateness_of(suspect, peer, span[start]->sequence, span[end]->sequence);
    if (lateness * 20 >= static_cast<double>(span[end]->time - span[start]->time)) ++late;
    start = end;
  }
  return late;
}

// The call before which the rank spent most of its own time.
const Checkpoint* latest_call_of(const Curve& suspect, uint64_t first) {
  std::map<const Stack*, int64_t> own_time;
  const Checkpoint* worst = suspect.points.back();
  for (auto at = suspect.points.begin() + 1; at != suspect.points.end(); ++at) {
    const Checkpoint& point = **at;
    const Checkpoint& before = **(at - 1);
    if (point.sequence <= first) continue;
    const int64_t waited = int64_t{point.in_group - before.in_group} * common::kMillisecond;
    if ((own_time[point.site.get()] += point.time - before.time - waited) >=
        own_time[worst->site.get()])
      worst = &point;
  }
  return worst;
}

// In another runtime, such as gloo, it is the host that waits for a slow peer.
int64_t waiting_of_host(const Record& rank, int64_t since) {
  int64_t waiting = 0;
  for (const Operation& operation : rank.operations) {
    if (operation.state == State::completed && !operation.has(format::kNonBlocking) &&
        operation.channel() != Channel::setup && operation.start_time >= since &&
        operation.runtime != Runtime::nccl && operation.tag.kind != OperationKind::finalize)
      waiting += operation.end_time - operation.start_time;
  }
  return waiting;
}

std::optional<found::Straggler> examine(const Curve& suspect, const Curve& peer, Points span,
                                        const StragglerBar& bar) {
  const uint64_t first = span.front()->sequence;
  const uint64_t last = span.back()->sequence;
  const int64_t duration = span.back()->time - span.front()->time;
  const auto cost = static_cast<int64_t>(lateness_of(suspect, peer, first, last));
  if (duration <= 0 || cost < bar.cost || cost * 10 < duration ||
      waiting_of_host(*suspect.rank, suspect.points.back()->time - duration) * 2 >= cost)
    return std::nullopt;
  const auto by_time = [&](size_t index) { return static_cast<double>(span[index]->time); };
  const auto by_count = [](size_t index) { return static_cast<double>(index); };
  const int late = std::max(count_late_stretches(suspect, peer, span, bar.steps, by_time),
                            count_late_stretches(suspect, peer, span, bar.steps, by_count));
  if (late * 5 < bar.steps * 4) return std::nullopt;
  found::Straggler what{.peer = peer.rank,
                        .cost = std::min(cost, duration),
                        .span = duration,
                        .late_call = latest_call_of(suspect, first),
                        .collectives = last - first};
  const double computing = (suspect.between(first, last) - peer.between(first, last)).computing;
  if (!suspect.rank->gpu.has_only_samples)
    what.extra_computing = std::clamp<int64_t>(static_cast<int64_t>(computing), 0, what.cost);
  return what;
}

std::map<uint64_t, std::vector<Curve>> curves_by_group(const Job& job) {
  std::map<uint64_t, std::vector<Curve>> by_group;
  for (const Record& rank : job.ranks) {
    for (const Checkpoint& point : rank.gpu.checkpoints) {
      const Group* group = rank.find_group(point.group);
      if (group == nullptr || group->has(format::kUnaligned)) continue;
      std::vector<Curve>& curves = by_group[point.group];
      if (curves.empty() || curves.back().rank != &rank) curves.push_back({&rank});
      auto& points = curves.back().points;
      if (points.empty() || points.back()->sequence < point.sequence) points.push_back(&point);
    }
  }
  return by_group;
}

void add_straggler(std::optional<Finding>& finding, const Record& rank, found::Straggler what) {
  if (!finding) finding = {.kind = Kind::straggler};
  finding->culprits.push_back(rank.rank());
  if (const auto* worst = finding->as<found::Straggler>();
      worst != nullptr && worst->cost >= what.cost)
    return;
  finding->witness = &rank;
  finding->operation = find_latest(rank, [&](const Operation& each) {
    return each.group == what.late_call->group && each.site == what.late_call->site;
  });
  finding->what = what;
}

// A rank may turn slow late in a run, so ever shorter ends of it are tried.
void search_group(std::vector<Curve>& curves, const StragglerBar& bar,
                  std::optional<Finding>& finding) {
  uint64_t first = 0;
  uint64_t last = UINT64_MAX;
  for (const Curve& curve : curves) {
    first = std::max(first, curve.points.front()->sequence);
    last = std::min(last, curve.points.back()->sequence);
  }
  while (first < last) {
    const auto typical = curves.begin() + std::ssize(curves) / 2;
    std::ranges::nth_element(curves, typical, {},
                             [&](const Curve& each) { return each.between(first, last).in_group; });
    const Points span(std::ranges::lower_bound(typical->points, first, {}, &Checkpoint::sequence),
                      std::ranges::upper_bound(typical->points, last, {}, &Checkpoint::sequence));
    if (std::ssize(span) * 5 <= int64_t{bar.steps} * 4) return;
    bool has_found = false;
    for (auto suspect = curves.begin(); suspect != typical; ++suspect) {
      const auto what = examine(*suspect, *typical, span, bar);
      if (what) add_straggler(finding, *suspect->rank, *what);
      has_found = has_found || what;
    }
    if (has_found) return;
    first = std::max(span[span.size() / 4]->sequence, first + 1);
  }
}

}  // namespace

std::optional<Finding> gpu_straggler_above(const Job& job, const StragglerBar& bar) {
  std::optional<Finding> finding;
  for (auto& [group, curves] : curves_by_group(job)) {
    if (curves.size() > 1) search_group(curves, bar, finding);
  }
  if (finding) finding->culprits = sorted_once(std::move(finding->culprits));
  return finding;
}

}  // namespace ranktrace::analysis
