#include <gmock/gmock.h>

#include "analysis/rules/diagnose.h"
#include "tests/unit/analysis/gpu_job_model.h"

namespace ranktrace::analysis::gpu_model {
namespace {

constexpr Limits kLimits{120 * common::kSecond};
#ifdef __OPTIMIZE__
constexpr unsigned kPrograms = 1000;
#else
constexpr unsigned kPrograms = 100;
#endif

int64_t random_instant(Dice& dice, const gpu_model::Run& run) {
  return dice.below(run.end() / common::kMillisecond + 2000) * common::kMillisecond;
}

// Dumps are left out: they are taken for those of a hang, since they do not show how long it waits.
TEST(GpuProperty, ACorrectProgramNeverHasAFinding) {
  for (unsigned seed = 0; seed < kPrograms; ++seed) {
    Dice dice(seed);
    const Program program = random_gpu_program(dice);
    const gpu_model::Run run(program);
    ASSERT_FALSE(run.hangs()) << "seed " << seed;
    for (int cut = 0; cut < 10; ++cut) {
      const Job job = run.job_at(random_instant(dice, run),
                                 cut % 2 == 0 ? View::records : View::without_starts);
      ASSERT_EQ(name_of(diagnose(job, kLimits).kind), "healthy") << "seed " << seed;
    }
  }
}

enum class Stop { host, gpu };

void inject(Stop stop, std::vector<Step>& steps, Dice& dice) {
  const auto step = steps.begin() + dice.below(steps.size() - 1);
  if (stop == Stop::host) {
    step->host_time = kNever;
  } else {
    steps.insert(step, {.gpu_time = kNever});
  }
}

struct Trial {
  View view;
  std::vector<Stop> stops;
  int least_named;  // Percent of the hangs in which some rank must be named.
};

class Stops : public testing::TestWithParam<Trial> {};

TEST_P(Stops, NeverBlameAnotherRankAndNeverPassForHealthy) {
  const Trial& trial = GetParam();
  unsigned named = 0;
  for (unsigned seed = 0; seed < kPrograms; ++seed) {
    Dice dice(seed);
    Program program = random_gpu_program(dice);
    std::vector<int> faulty;
    for (const Stop stop : trial.stops)
      inject(stop, program.ranks[faulty.emplace_back(dice.below(program.ranks.size()))], dice);
    faulty = sorted_once(faulty);
    const gpu_model::Run run(program);
    ASSERT_TRUE(run.hangs()) << "seed " << seed;
    for (int cut = 0; cut < (trial.view == View::dumps ? 1 : 3); ++cut) {
      const Job job = run.job_at(
          cut == 0 ? 2 * (run.end() + kLimits.stall_time) : random_instant(dice, run), trial.view);
      const Diagnosis found = diagnose(job, kLimits);
      ASSERT_TRUE(
          std::includes(faulty.begin(), faulty.end(), found.culprits.begin(), found.culprits.end()))
          << "seed " << seed << ": " << name_of(found.kind) << " blames "
          << testing::PrintToString(found.culprits) << ", not " << testing::PrintToString(faulty);
      if (cut != 0) continue;
      // Unless no rank is left to wait.
      if (faulty.size() < program.ranks.size()) {
        ASSERT_NE(name_of(found.kind), "healthy") << "seed " << seed;
      }
      named += found.culprits.empty() ? 0 : 1;
    }
  }
  EXPECT_GE(named * 100, kPrograms * trial.least_named);
  RecordProperty("named", std::to_string(named) + " of " + std::to_string(kPrograms));
}

// Without starts, a kernel that never ends looks like a collective that never does.
INSTANTIATE_TEST_SUITE_P(GpuProperty, Stops,
                         testing::Values(Trial{View::records, {Stop::host}, 90},
                                         Trial{View::records, {Stop::gpu}, 70},
                                         Trial{View::records, {Stop::host, Stop::host}, 70},
                                         Trial{View::records, {Stop::host, Stop::gpu}, 70},
                                         Trial{View::records, {Stop::gpu, Stop::gpu}, 60},
                                         Trial{View::without_starts, {Stop::host}, 80},
                                         Trial{View::without_starts, {Stop::host, Stop::gpu}, 20},
                                         Trial{View::dumps, {Stop::host}, 70},
                                         Trial{View::dumps, {Stop::gpu}, 0},
                                         Trial{View::dumps, {Stop::host, Stop::host}, 60},
                                         Trial{View::dumps, {Stop::host, Stop::gpu}, 20}));

}  // namespace
}  // namespace ranktrace::analysis::gpu_model
