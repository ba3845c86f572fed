// Imbalance that lasts 20 steps, and costs a tenth of their time and a second at least. Only ranks
// that are steadily slow are blamed for it.
#include <algorithm>

#include "analysis/rules/rules.h"
#include "analysis/slowness/what_if.h"

namespace ranktrace::analysis {
namespace {

Finding finding_of(const Loss& loss, const Record* peer, double cost, double span) {
  return {.what = found::Straggler{.peer = peer,
                                   .cause = loss.cause,
                                   .site = loss.site,
                                   .cost = static_cast<int64_t>(std::min({cost, span, 1e18})),
                                   .span = static_cast<int64_t>(std::min(span, 1e18))},
          .kind = Kind::straggler,
          .culprits = peer == nullptr ? RankSet() : loss.ranks,
          .witness = loss.witness,
          .operation = loss.call};
}

bool works_on_gpus(const Job& job) {
  return std::ranges::any_of(job.ranks,
                             [](const Record& rank) { return !rank.gpu.checkpoints.empty(); });
}

std::optional<Finding> steady_straggler(const Job& job, const std::optional<Waiting>& waiting,
                                        const StragglerBar& bar) {
  if (auto on_gpu = gpu_straggler_above(job, bar); on_gpu || !waiting) return on_gpu;
  const auto delay = find_steady_delay(job, *waiting, bar);
  // A GPU may work on while it waits for an early receive. So ranks that share a group are compared
  // by their waits in that group alone, as above.
  if (!delay || (works_on_gpus(job) && delay->loss.cause != Cause::stage &&
                 delay->peer->gpu.checkpoints.size() >= static_cast<size_t>(bar.steps)))
    return std::nullopt;
  return finding_of(delay->loss, delay->peer, delay->loss.time, delay->window.length());
}

std::optional<Finding> moving_straggler(const Waiting& waiting, const StragglerBar& bar) {
  const auto has_waited = [&](const WaitingCurve& curve) {
    return curve.waited_in(waiting.span) >= static_cast<double>(bar.cost);
  };
  if (std::ranges::none_of(waiting.curves, has_waited)) return std::nullopt;
  WhatIf what_if = ask_what_if(waiting);
  double cost = what_if.lasting;
  // Pauses that keep to a few ranks have been judged as a steady delay.
  std::erase_if(what_if.moving, [&](const Loss& loss) {
    const bool is_excused = loss.cause == Cause::busy_cores || !loss.ranks.empty();
    if (is_excused) cost -= loss.time;
    return is_excused;
  });
  const WaitingCurve& first = waiting.curves.front();
  if (cost < static_cast<double>(bar.cost) || cost * 10 < what_if.window.length() ||
      !first.spans_steps(what_if.window, bar.steps))
    return std::nullopt;
  return finding_of(*std::ranges::max_element(what_if.moving, {}, &Loss::time), nullptr, cost,
                    what_if.window.length());
}

}  // namespace

Outcome find_straggler(const Evidence& evidence) {
  const Job& job = evidence.job;
  // Any other finding matters more, and its verdict should not wait for this.
  const auto earlier = evidence.earlier_findings();
  if (!std::ranges::all_of(earlier,
                           [](const Finding* each) { return each->kind == Kind::interrupted; }))
    return {};
  const auto waiting = waiting_of(job);
  auto finding = steady_straggler(job, waiting, {});
  if (!finding && waiting && std::ssize(job.ranks) == job.world_size)
    finding = moving_straggler(*waiting, {});
  if (!finding) return {};
  auto& what = std::get<found::Straggler>(finding->what);
  const int64_t saved =
      what.cost / job.world_size * (job.world_size - std::ssize(finding->culprits));
  what.halves_speed = !finding->culprits.empty() && saved * 2 >= what.span;
  return Outcome::of(std::move(*finding));
}

bool has_straggler(const Job& job, const StragglerBar& bar) {
  return steady_straggler(job, waiting_of(job), bar).has_value();
}

}  // namespace ranktrace::analysis
