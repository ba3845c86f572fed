#include <gmock/gmock.h>

#include "analysis/rules/diagnose.h"
#include "tests/unit/analysis/job_model.h"

namespace ranktrace::analysis::model {
namespace {

constexpr Limits kLimits{120 * common::kSecond};
#ifdef __OPTIMIZE__
constexpr unsigned kPrograms = 1500;
#else
constexpr unsigned kPrograms =
    150;  // Under a sanitizer or QEMU, each takes a hundred times as long.
#endif

int64_t random_instant(Dice& dice, const model::Run& run) {
  return dice.below(run.end() / common::kMillisecond + 2000) * common::kMillisecond;
}

TEST(HangProperty, ACorrectProgramNeverHasAFinding) {
  for (unsigned seed = 0; seed < kPrograms; ++seed) {
    Dice dice(seed);
    const Program program = random_program(dice);
    const model::Run run(program);
    ASSERT_FALSE(run.hangs()) << "seed " << seed;
    for (int cut = 0; cut < 20; ++cut) {
      const Job job = run.job_at(random_instant(dice, run));
      const Finding finding = diagnose(job, kLimits);
      ASSERT_EQ(name_of(finding.kind), "healthy") << "seed " << seed;
    }
  }
}

enum class Fault { stall, skip, repeat, swap, resize };

// False if that step cannot have this fault. The last step, a barrier of all, always stays.
bool inject(Fault fault, std::vector<Step>& steps, Dice& dice) {
  if (steps.size() < 3) return false;
  const auto step = steps.begin() + dice.below(steps.size() - 2);
  const bool is_collective = channel_of(step->kind) == record::Channel::collective;
  if (fault != Fault::stall && (step->kind == OperationKind::wait || step->is_non_blocking))
    return false;
  switch (fault) {
    case Fault::stall: step->work_before = kNever; break;
    case Fault::skip: steps.erase(step); break;
    case Fault::swap: std::iter_swap(step, step + 1); break;
    case Fault::resize: step->event += 500; break;
    case Fault::repeat:
      if (is_collective) steps.insert(step, Step(*step));
      return is_collective;
  }
  return true;
}

// All members of a symmetric cycle are named, which says that there is no single culprit.
bool is_right(const Finding& finding, int faulty) {
  const auto& blamed = finding.culprits;
  const bool is_whole_cycle =
      finding.kind == Kind::deadlock && std::count(blamed.begin(), blamed.end(), faulty) == 1;
  return blamed.empty() || blamed == std::vector{faulty} || is_whole_cycle;
}

class OneFault : public testing::TestWithParam<Fault> {};

TEST_P(OneFault, NeverBlamesAnotherRankAndNeverMissesAHang) {
  int faults = 0;
  int named = 0;
  for (unsigned seed = 0; seed < kPrograms; ++seed) {
    Dice dice(seed);
    Program program = random_program(dice);
    const int faulty = dice.below(program.ranks.size());
    if (!inject(GetParam(), program.ranks[faulty], dice)) continue;
    const model::Run run(program);
    for (int cut = 0; cut < 6; ++cut) {
      const Job job =
          run.job_at(cut == 0 ? run.end() + 2 * kLimits.stall_time : random_instant(dice, run));
      const Finding finding = diagnose(job, kLimits);
      ASSERT_TRUE(is_right(finding, faulty))
          << "seed " << seed << ": " << name_of(finding.kind) << " blames "
          << testing::PrintToString(finding.culprits) << ", not " << faulty;
      if (cut != 0 || (!run.hangs() && finding.kind == Kind::healthy)) continue;
      ASSERT_NE(name_of(finding.kind), "healthy") << "seed " << seed;
      ++faults;
      named += finding.culprits == std::vector{faulty} ? 1 : 0;
    }
  }
  // Never naming anybody would pass too.
  EXPECT_GT(named * 4, faults);
  RecordProperty("named", std::to_string(named) + " of " + std::to_string(faults));
}

TEST(HangProperty, TwoStalledRanksNeverBlameAThird) {
  int named = 0;
  for (unsigned seed = 0; seed < kPrograms; ++seed) {
    Dice dice(seed);
    Program program = random_program(dice);
    const RankSet faulty =
        sorted_once({dice.below(program.ranks.size()), dice.below(program.ranks.size())});
    for (const int rank : faulty) inject(Fault::stall, program.ranks[rank], dice);
    const model::Run run(program);
    const Job job = run.job_at(2 * (run.end() + kLimits.stall_time));
    const RankSet blamed = diagnose(job, kLimits).culprits;
    ASSERT_TRUE(std::includes(faulty.begin(), faulty.end(), blamed.begin(), blamed.end()))
        << "seed " << seed;
    named += blamed.size() == 2 ? 1 : 0;
  }
  EXPECT_GT(named, 0);
}

INSTANTIATE_TEST_SUITE_P(HangProperty, OneFault,
                         testing::Values(Fault::stall, Fault::skip, Fault::repeat, Fault::swap,
                                         Fault::resize));

}  // namespace
}  // namespace ranktrace::analysis::model
