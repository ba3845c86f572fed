#include "analysis/slowness/slowdown.h"

#include <algorithm>

#include "analysis/slowness/steady.h"
#include "analysis/slowness/what_if.h"

namespace ranktrace::analysis {
namespace {

constexpr uint64_t kFewestOperations = 20;
constexpr double kLeastLoss = 50 * common::kMillisecond;

struct WaitTotals {
  double mean_waiting = 0;
  const WaitingCurve* busiest = nullptr;
  const WaitingCurve* usual = nullptr;
  double least_waiting = 0;
  RankSet busy;  // Those that are nearer to the busiest than to the mean.

  // What ranks that move in step would gain if each had the mean of their work.
  [[nodiscard]] double imbalance() const { return mean_waiting - least_waiting; }
};

WaitTotals totals_of(const Waiting& waiting, Interval interval) {
  std::vector<std::pair<double, const WaitingCurve*>> waits;
  WaitTotals totals;
  for (const WaitingCurve& curve : waiting.curves) {
    waits.emplace_back(curve.waited_in(interval), &curve);
    totals.mean_waiting += waits.back().first / static_cast<double>(waiting.curves.size());
  }
  std::ranges::sort(waits);
  std::tie(totals.least_waiting, totals.busiest) = waits.front();
  totals.usual = waits[waits.size() / 2].second;
  for (const auto& [waited, curve] : waits) {
    if (waited * 2 <= totals.least_waiting + totals.mean_waiting)
      totals.busy.push_back(curve->rank().rank());
  }
  std::ranges::sort(totals.busy);
  return totals;
}

// A pipeline has to fill and drain even with equal stages, and a slow one hides a part of that.
double share_to_be_gained(const Waiting& waiting, const WhatIf& what_if) {
  const double imbalance = totals_of(waiting, what_if.window).imbalance();
  if (!what_if.has_messages || what_if.is_blurred || imbalance * 20 <= what_if.window.length())
    return 1;
  double gained = what_if.steady;
  for (const Loss& loss : what_if.moving) gained += loss.ranks.empty() ? 0 : loss.time;
  return std::min(gained / imbalance, 1.0);
}

void add_loss(std::vector<Loss>& losses, Loss loss) {
  const auto same = std::ranges::find(losses, loss.cause, &Loss::cause);
  if (same == losses.end()) return losses.push_back(std::move(loss));
  if (same->time < loss.time) std::swap(*same, loss);
  same->time += loss.time;
}

}  // namespace

std::optional<Slowdown> estimate_slowdown(const Job& job) {
  const auto waiting = waiting_of(job);
  if (!waiting || waiting->span.length() < timing::kStragglerCost ||
      std::ranges::none_of(
          job.ranks, [](const Record& rank) { return rank.operation_count >= kFewestOperations; }))
    return std::nullopt;
  Slowdown slowdown{waiting->span.length()};
  const WaitTotals totals = totals_of(*waiting, waiting->span);
  WhatIf what_if = ask_what_if(*waiting);

  // A ring that holds only the end of the run stands for all of it, unless its delays were few.
  const bool covers_run = what_if.window.length() >= 0.9 * slowdown.time;
  const double scale = covers_run            ? 1
                       : what_if.lasting > 0 ? slowdown.time / what_if.window.length()
                                             : 0;
  double steady = totals.imbalance() * share_to_be_gained(*waiting, what_if);
  for (Loss& loss : what_if.moving) {
    loss.time *= scale;
    // The pauses of a few ranks are in their totals too.
    if (!loss.ranks.empty()) steady -= loss.time;
    add_loss(slowdown.losses, loss);
  }
  // Work that moves also makes some rank the busiest by chance.
  if (covers_run && !what_if.is_blurred)
    steady = std::max(what_if.steady, steady - what_if.moving_time());
  if (steady > 0 && !totals.busy.empty()) {
    Loss loss = explain_excess(
        job, totals.busy, *totals.busiest, *totals.usual, waiting->span,
        std::max(totals.usual->waited_in(waiting->span) - totals.least_waiting, steady));
    loss.time = steady;
    add_loss(slowdown.losses, std::move(loss));
  }

  // No more can be gained than the ranks have waited.
  double lost = 0;
  for (const Loss& loss : slowdown.losses) lost += loss.time;
  const double kept = std::clamp(
      std::min(totals.mean_waiting, 0.999 * slowdown.time) / std::max(lost, 1.0), 0.0, 1.0);
  for (Loss& loss : slowdown.losses) loss.time *= kept;
  slowdown.factor = slowdown.time / (slowdown.time - lost * kept);
  std::erase_if(slowdown.losses, [&](const Loss& loss) {
    return loss.time < std::max(slowdown.time / 100, kLeastLoss);
  });
  std::ranges::sort(slowdown.losses, std::greater(), &Loss::time);
  return slowdown;
}

}  // namespace ranktrace::analysis
