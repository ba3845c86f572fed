#include "report/verdict/steps.h"

#include <fmt/format.h>

#include "report/words/words.h"

namespace ranktrace::report {
namespace {

// The number of the witness's operation at the verdict's place, or of the one that would follow it.
uint64_t number_at_place(const Finding& finding) {
  if (finding.swallowed.is_cause()) return finding.swallowed.raise->error->position + 1;
  if (finding.error != nullptr) return finding.error->position + 1;
  const bool is_at_operation = finding.operation != nullptr && finding.kind != Kind::stuck &&
                               finding.kind != Kind::killed && finding.kind != Kind::interrupted &&
                               finding.kind != Kind::exited;
  return is_at_operation ? finding.operation->number : finding.witness->operation_count + 1;
}

// `find` takes a rank and the number of an operation.
template <typename Find>
auto step_at_place(const Job& job, const Finding& finding, Find find) {
  if (finding.witness != nullptr) return find(*finding.witness, number_at_place(finding));
  const auto current = [&](const Record& rank) { return find(rank, rank.operation_count + 1); };
  const auto first = current(job.ranks.front());
  const bool is_common =
      std::ranges::all_of(job.ranks, [&](const Record& rank) { return current(rank) == first; });
  return is_common ? first : std::nullopt;
}

void note_other_step(const Finding& finding, Verdict& verdict) {
  std::vector<analysis::Call> calls;
  for (const Side& side : finding.sides) calls.push_back(side.call);
  for (const analysis::Wait& wait : finding.waits) calls.push_back({wait.rank, wait.place});
  for (const auto& [rank, operation] : calls) {
    if (operation == nullptr || rank == finding.witness) continue;
    const auto other = rank->step_of(operation->number);
    if (!other || other == verdict.step) continue;
    return verdict.notes.push_back(
        fmt::format("{} made its call in {}", name_rank(rank->rank()), name_step(*other)));
  }
}

void find_step(const Job& job, const Finding& finding, Verdict& verdict) {
  if (finding.kept_call != nullptr) {
    verdict.step = finding.kept_call->step;
    verdict.training_steps = finding.kept_call->training_steps;
    return;
  }
  // A step whose operations were all skipped has left no label.
  const auto* mismatch = finding.as<analysis::found::Mismatch>();
  const bool is_of_throw = mismatch != nullptr && mismatch->is_swallowed_cause;
  if (!is_of_throw && finding.swallowed.effect != analysis::Swallowed::Effect::skipped) {
    verdict.step = step_at_place(
        job, finding, [](const Record& rank, uint64_t number) { return rank.step_of(number); });
  }
  if (finding.swallowed.is_cause()) {
    verdict.training_steps = finding.swallowed.raise->training_steps;
  } else if (!is_of_throw) {
    verdict.training_steps = step_at_place(job, finding, [](const Record& rank, uint64_t number) {
      return rank.interpreter.steps_before(number);
    });
  }
}

}  // namespace

void add_step(const Job& job, const Finding& finding, Verdict& verdict) {
  if (!finding.shows_trouble() || finding.kind == Kind::straggler || job.ranks.empty() ||
      finding.as<analysis::found::SwappedKeys>() != nullptr)
    return;
  find_step(job, finding, verdict);
  if (verdict.training_steps == 0) verdict.training_steps.reset();
  // Replicas are compared at the start of the next step, and their own words give the right one.
  if (const auto* drift = finding.as<analysis::found::Drift>();
      drift != nullptr && drift->is_of_replicas()) {
    verdict.step.reset();
    return;
  }
  if (verdict.step) {
    verdict.summary += ", in " + name_step(*verdict.step);
    note_other_step(finding, verdict);
  } else if (verdict.training_steps) {
    verdict.summary +=
        ", after training " + name_step(static_cast<int64_t>(*verdict.training_steps));
  }
}

}  // namespace ranktrace::report
