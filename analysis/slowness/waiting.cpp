#include "analysis/slowness/waiting.h"

#include <algorithm>
#include <map>

namespace ranktrace::analysis {

namespace {

// A GPU's waits are hidden without events, and inside a graph's replay.
bool hides_waits(const Record& rank) {
  const auto latest = std::span(rank.operations).last(std::min<size_t>(rank.operations.size(), 64));
  int lead = 0;
  for (const Operation& operation : latest) {
    if (operation.parent != 0 || operation.is_open_or_failed()) continue;
    const bool is_hidden = operation.state == State::untracked || operation.is_hidden_in_replay() ||
                           (operation.is_on_gpu() && operation.start_on_gpu == Start::unknown);
    lead += is_hidden ? 1 : -1;
  }
  return lead > 0;
}

}  // namespace

int busiest_thread(const Record& rank) {
  int thread = 0;
  int lead = 0;
  for (const Operation& operation : rank.operations) {
    if (operation.parent != 0) continue;
    if (lead == 0) thread = operation.thread;
    lead += operation.thread == thread ? 1 : -1;
  }
  return thread;
}

bool is_on_timeline(const Operation& operation, int thread) {
  return operation.parent == 0 && operation.state == State::completed && operation.is_understood &&
         operation.end_time >= operation.start_time &&
         (operation.thread == thread || operation.is_on_gpu());
}

Interval waiting_in(const Operation& operation) {
  const auto end = static_cast<double>(operation.end_time);
  if (operation.is_on_gpu()) {
    const bool is_timed =
        operation.start_on_gpu == Start::seen && operation.gpu_start_time >= operation.start_time;
    return {is_timed ? std::min(static_cast<double>(operation.gpu_start_time), end) : end, end};
  }
  if (!format::may_block(operation.tag) || operation.busy_time == format::kNeverAwaited)
    return {end, end};
  return {std::min(static_cast<double>(operation.start_time) + operation.busy_time * 1e3, end),
          end};
}

WaitingCurve::WaitingCurve(const Record& rank, bool prefers_summary) : rank_(&rank) {
  if (hides_waits(rank)) return;
  const auto& moments = rank.pace.moments;
  starts_with_job_ = !moments.empty() || rank.has_whole_history();
  if (moments.empty() || (rank.has_whole_history() && !prefers_summary)) {
    add_ring(0);
    return;
  }
  for (const format::Moment& moment : moments) {
    points_.push_back({static_cast<double>(moment.time), static_cast<double>(moment.waited)});
    ends_.push_back(points_.back().time);
  }
}

WaitingCurve WaitingCurve::of_ring(const Record& rank, double since) {
  WaitingCurve curve(rank);
  curve.add_ring(since);
  return curve;
}

void WaitingCurve::add_ring(double since) {
  std::vector<Interval> waits;
  const int thread = busiest_thread(*rank_);
  for (const Operation& operation : rank_->operations) {
    if (!is_on_timeline(operation, thread) || static_cast<double>(operation.end_time) < since)
      continue;
    waits.push_back(waiting_in(operation));
    ends_.push_back(waits.back().end);
  }
  std::ranges::sort(ends_);
  std::ranges::sort(waits, {}, &Interval::start);
  for (const Interval& wait : waits) {
    const Point last = points_.empty() ? Point{wait.start, 0} : points_.back();
    const double start = std::max(wait.start, last.time);
    if (wait.end < start) continue;
    points_.push_back({start, last.waited});
    points_.push_back({wait.end, last.waited + wait.end - start});
  }
}

double WaitingCurve::until(double time) const {
  time -= offset_;
  const auto next = std::ranges::upper_bound(points_, time, {}, &Point::time);
  if (next == points_.begin()) return points_.front().waited;
  const Point& last = *(next - 1);
  if (next == points_.end()) return last.waited;
  return last.waited + (next->waited - last.waited) * (time - last.time) / (next->time - last.time);
}

std::vector<double> WaitingCurve::ends_in(Interval interval) const {
  std::vector<double> ends(std::ranges::upper_bound(ends_, interval.start - offset_),
                           std::ranges::upper_bound(ends_, interval.end - offset_));
  for (double& end : ends) end += offset_;
  return ends;
}

format::Moment WaitingCurve::totals_at(double time) const {
  const auto& moments = rank_->pace.moments;
  const auto next = std::ranges::upper_bound(
      moments, time - offset_, {},
      [](const format::Moment& each) { return static_cast<double>(each.time); });
  return moments.empty() ? format::Moment{} : next == moments.begin() ? *next : *(next - 1);
}

// The last moment comes before the optimizer's step.
bool WaitingCurve::spans_steps(Interval interval, int steps) const {
  return rank_->interpreter.steps.count == 0 || rank_->pace.moments.empty() ||
         totals_at(interval.end).training_steps - totals_at(interval.start).training_steps + 1 >=
             static_cast<uint32_t>(steps);
}

std::optional<Waiting> waiting_of(const Job& job) {
  constexpr size_t kMostOperationsToWalk = 200'000;
  if (job.is_imported()) return std::nullopt;
  size_t operations = 0;
  for (const Record& rank : job.ranks) operations += rank.operations.size();
  Waiting waiting;
  for (const Record& rank : job.ranks) {
    if (WaitingCurve curve(rank, operations > kMostOperationsToWalk); !curve.is_empty())
      waiting.curves.push_back(std::move(curve));
  }
  if (waiting.curves.size() < 2) return std::nullopt;

  const bool have_starts = std::ranges::all_of(waiting.curves, &WaitingCurve::starts_with_job);
  std::map<uint64_t, double> origins;
  for (const WaitingCurve& curve : waiting.curves) {
    double& origin = origins[curve.rank().identity.node];
    origin = std::max(origin, have_starts ? curve.span().start : curve.span().end);
  }
  waiting.span = {-1e300, 1e300};
  for (WaitingCurve& curve : waiting.curves) {
    curve.shift(-origins[curve.rank().identity.node]);
    waiting.span = {std::max(waiting.span.start, curve.span().start),
                    std::min(waiting.span.end, curve.span().end)};
  }
  return waiting.span.length() > 0 ? std::optional(std::move(waiting)) : std::nullopt;
}

}  // namespace ranktrace::analysis
