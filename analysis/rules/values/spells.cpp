#include "analysis/rules/values/spells.h"

#include <algorithm>

namespace ranktrace::analysis {
namespace {

constexpr uint64_t kFewChecks = 64;

// Each skipped step halves the scale. One that has been right is a million times too small after
// 20, and the first is at most 2^32.
constexpr uint64_t kHalvingsOfKnownScale = 20;
constexpr uint64_t kHalvingsOfFirstScale = 48;
// A framework's own scaler is not seen, and a step may have many reductions from one source.
constexpr uint64_t kMostReductionsOfStep = 16;

uint64_t steps_since(const Record& rank, const Spell& spell) {
  return rank.interpreter.steps.count - spell.first.training_steps;
}

}  // namespace

bool is_current(const Record& rank, const Spell& spell) {
  const uint64_t period =
      (spell.last_check - spell.first_check) / std::max<uint64_t>(spell.count - 1, 1);
  const uint64_t checks_since = rank.values.checks - std::min(spell.last_check, rank.values.checks);
  if (spell.has_ended()) return false;
  // A gradient is reduced once in each step, and is followed by all the others.
  if (spell.count == 1)
    return steps_since(rank, spell) <= 1 &&
           (spell.first.operation.part || checks_since <= kFewChecks);
  return checks_since / 2 <= period + kFewChecks;
}

bool is_recent(const Record& rank, const Spell& spell) {
  return is_current(rank, spell) || (rank.values.checks - spell.last_check <= kFewChecks &&
                                     steps_since(rank, spell) <= spell.count);
}

bool may_be_overflow(const Record& rank, const Spell& spell) {
  const bool was_finite = spell.has(format::kWasFinite);
  const uint64_t halvings = was_finite ? kHalvingsOfKnownScale : kHalvingsOfFirstScale;
  if (rank.values.scaler_updates != 0)
    return rank.values.scaler_updates - spell.scaler_updates < halvings;
  const bool skips_steps = spell.has(format::kOfGradients) && steps_since(rank, spell) == 0 &&
                           (spell.first.training_steps != 0 || !was_finite);
  return skips_steps && spell.count < halvings * kMostReductionsOfStep;
}

}  // namespace ranktrace::analysis
