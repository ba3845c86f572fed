#include <functional>

#include "tests/unit/analysis/job_builder.h"

namespace ranktrace::analysis {
namespace {

// What a rank does before a collective, in milliseconds.
struct Before {
  uint32_t computing = 10;
  uint32_t on_host = 0;
  uint32_t elsewhere = 0;

  [[nodiscard]] uint32_t total() const { return computing + on_host + elsewhere; }
};

using Plan = std::function<Before(int rank, int collective)>;

// Each collective ends 5 ms after the last rank has come. Ranks keep different checkpoints.
Job run(int collectives, const Plan& plan) {
  constexpr uint32_t kTransfer = 5;
  Job job = JobBuilder(4).build();
  std::array<Checkpoint, 4> totals{};
  for (int collective = 0; collective < collectives; ++collective) {
    uint32_t slowest = 0;
    for (int rank = 0; rank < 4; ++rank)
      slowest = std::max(slowest, plan(rank, collective).total());
    for (int rank = 0; rank < 4; ++rank) {
      const Before before = plan(rank, collective);
      Checkpoint& total = totals.at(rank);
      total.group = job.ranks[rank].groups.front().id;
      ++total.sequence;
      total.time += (slowest + kTransfer) * common::kMillisecond;
      total.in_group += slowest - before.total() + kTransfer;
      total.elsewhere += before.elsewhere;
      total.computing += before.computing;
      auto& kept = job.ranks[rank].gpu.checkpoints;
      if (kept.empty() || total.time - kept.back().time >= (50 + 3 * rank) * common::kMillisecond)
        kept.push_back(total);
    }
  }
  return job;
}

// The culprits, and whether it is their GPUs that are slow.
std::pair<std::vector<int>, bool> stragglers_of(int collectives, const Plan& plan) {
  const Job job = run(collectives, plan);
  const Finding finding = diagnose(job, {120 * common::kSecond});
  const auto* what = finding.as<found::Straggler>();
  return {finding.culprits, what != nullptr && what->is_gpu_slow()};
}

const std::pair<std::vector<int>, bool> kNone{};

TEST(GpuStraggler, IsFoundWithinTwentyStepsAtAnyNumberOfCollectivesAStep) {
  for (const int per_step : {1, 2, 7, 50, 400}) {
    const auto late_once = [&](int rank, int collective) {
      return Before{.computing = rank == 2 && collective % per_step == 0 ? 1500U : 1U};
    };
    const auto always_late = [&](int rank, int /*collective*/) {
      return Before{.computing = rank == 2 ? 100U : 40U};
    };
    EXPECT_EQ(stragglers_of(20 * per_step, late_once), std::pair(std::vector{2}, true)) << per_step;
    EXPECT_EQ(stragglers_of(20 * per_step, always_late), std::pair(std::vector{2}, true))
        << per_step;
  }
}

TEST(GpuStraggler, TimeOnTheHostIsToldApart) {
  const auto plan = [](int rank, int /*collective*/) {
    return Before{.on_host = rank == 1 ? 90U : 0U};
  };
  EXPECT_EQ(stragglers_of(30, plan), std::pair(std::vector{1}, false));
}

TEST(GpuStraggler, MayTurnSlowLate) {
  const auto plan = [](int rank, int collective) {
    return Before{.computing = rank == 0 && collective >= 970 ? 150U : 60U};
  };
  EXPECT_EQ(stragglers_of(1000, plan), std::pair(std::vector{0}, true));
}

TEST(GpuStraggler, SilentOnOneLongKernelAndOnARankThatChanges) {
  const auto once = [](int rank, int collective) {
    return Before{.computing = rank == 0 && collective == 50 ? 30'000U : 60U};
  };
  const auto in_turn = [](int rank, int collective) {
    return Before{.computing = rank == collective % 4 ? 200U : 60U};
  };
  EXPECT_EQ(stragglers_of(100, once), kNone);
  EXPECT_EQ(stragglers_of(400, in_turn), kNone);
}

TEST(GpuStraggler, SilentOnARankThatOnlyPassesADelayOn) {
  const auto plan = [](int rank, int /*collective*/) {
    return Before{.elsewhere = rank == 3 ? 200U : 0U};
  };
  EXPECT_EQ(stragglers_of(40, plan), kNone);
}

}  // namespace
}  // namespace ranktrace::analysis
