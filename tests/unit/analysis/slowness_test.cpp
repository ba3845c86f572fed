#include <random>

#include "analysis/slowness/slowdown.h"
#include "tests/unit/analysis/timed_job.h"

namespace ranktrace::analysis {
namespace {

using Work = TimedPlan::Work;
using WorkOf = decltype(TimedPlan::work);

struct Judged {
  Kind kind;
  RankSet culprits;
  std::optional<Cause> cause;

  bool operator==(const Judged&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Judged& judged) {
    return out << name_of(judged.kind) << testing::PrintToString(judged.culprits)
               << (judged.cause ? name_of(*judged.cause) : "");
  }
};

const Judged kEven{Kind::healthy};
Judged slow(Cause cause, RankSet culprits = {}) {
  return {Kind::straggler, std::move(culprits), cause};
}

Judged judged(const Job& job) {
  const Diagnosis finding = diagnose(job, {.stall_time = timing::kMinute});
  const auto* what = finding.as<found::Straggler>();
  return {finding.kind, finding.culprits,
          what == nullptr ? std::nullopt : std::optional(what->cause)};
}

Judged judged(const TimedPlan& plan) { return judged(TimedJob(plan).job()); }

// `extra` for these ranks, in the steps from `first` and before `end`.
WorkOf with_extra(const RankSet& ranks, Work extra, int first = 0, int end = INT_MAX) {
  return [=](int rank, int step) {
    const bool is_slow = step >= first && step < end && std::ranges::count(ranks, rank) != 0;
    return is_slow ? Work{20 + extra.milliseconds, extra.collecting, extra.loading} : Work{};
  };
}

WorkOf in_turn(Work extra, int ranks) {
  return [=](int rank, int step) { return with_extra({step % ranks}, extra)(rank, step); };
}

double true_slowdown(TimedPlan plan) {
  const double uneven = TimedJob(plan).milliseconds();
  double total = 0;
  for (int rank = 0; rank < plan.size(); ++rank) {
    for (int step = 0; step < plan.steps; ++step) {
      const Work work = plan.work(rank, step);
      total += work.milliseconds + work.collecting + work.loading;
    }
  }
  plan.work = [mean = total / plan.size() / plan.steps](int, int) { return Work{mean}; };
  return uneven / TimedJob(plan).milliseconds();
}

TEST(Straggler, LastsTwentyStepsAndCostsASecondAndATenth) {
  EXPECT_EQ(judged({.steps = 20, .work = with_extra({2}, {100})}), slow(Cause::rank, {2}));
  EXPECT_EQ(judged({.steps = 19, .work = with_extra({2}, {100})}), kEven);
  EXPECT_EQ(judged({.steps = 40, .work = with_extra({2}, {20})}), kEven);
  EXPECT_EQ(judged({.steps = 2000, .work = with_extra({2}, {2})}), kEven);
  EXPECT_EQ(judged({.steps = 2000, .work = with_extra({2}, {3})}), slow(Cause::rank, {2}));
}

TEST(Straggler, CountsAnOptimizersStepsAndNotItsOperations) {
  TimedPlan plan{
      .replicas = 1, .stages = 3, .steps = 5, .microbatches = 30, .work = with_extra({2}, {50})};
  EXPECT_EQ(judged(plan), slow(Cause::stage, {2}));
  plan.has_optimizer = true;
  EXPECT_EQ(judged(plan), kEven);
}

TEST(Straggler, IsFoundLateInARunOrInItsMiddle) {
  EXPECT_EQ(judged({.steps = 5000, .work = with_extra({1}, {60}, 4970)}), slow(Cause::rank, {1}));
  EXPECT_EQ(judged({.steps = 5000, .ring = 64, .work = with_extra({1}, {10}, 1000, 2000)}),
            slow(Cause::rank, {1}));
}

TEST(Straggler, HasItsCause) {
  EXPECT_EQ(judged({.work = with_extra({1}, {0, 0, 80})}), slow(Cause::data_loader, {1}));
  EXPECT_EQ(judged({.work = with_extra({1}, {0, 80})}), slow(Cause::garbage_collection, {1}));
  EXPECT_EQ(judged({.replicas = 6, .ranks_of_node = 2, .work = with_extra({2, 3}, {80})}),
            slow(Cause::host, {2, 3}));
  EXPECT_EQ(
      judged({.replicas = 2, .stages = 3, .microbatches = 4, .work = with_extra({2, 5}, {20})}),
      slow(Cause::stage, {2, 5}));
  EXPECT_EQ(judged({.replicas = 2, .stages = 3, .microbatches = 4, .work = with_extra({2}, {20})}),
            slow(Cause::rank, {2}));
}

TEST(Straggler, BlamesNobodyIfTheSlowRankChanges) {
  EXPECT_EQ(judged({.work = in_turn({100}, 4)}), slow(Cause::uneven_work));
  EXPECT_EQ(judged({.work = in_turn({0, 100}, 4)}), slow(Cause::garbage_collection));
  EXPECT_EQ(judged({.work = in_turn({0, 0, 100}, 4)}), slow(Cause::data_loader));
  EXPECT_EQ(judged({.steps = 60, .transfer = [](int step) { return step % 3 == 0 ? 100 : 1; }}),
            slow(Cause::transfer));
}

TEST(Straggler, IsNoneOfWhatAHealthyJobDoes) {
  EXPECT_EQ(judged({.steps = 100, .work = with_extra({0}, {6000}, 50, 51)}), kEven);
  EXPECT_EQ(judged({.collective = kBroadcast, .work = with_extra({0}, {100})}), kEven);
  EXPECT_EQ(judged({.collective = kBroadcast, .work = with_extra({0}, {0, 0, 100})}), kEven);
  // A pipeline's ends wait for it to fill and to drain.
  EXPECT_EQ(judged({.replicas = 2, .stages = 4, .microbatches = 2}), kEven);
  // All ranks pause together.
  EXPECT_EQ(judged({.work =
                        [](int /*rank*/, int step) {
                          return Work{20, step % 2 * 200.0};
                        }}),
            kEven);
  // Each delay is too short to be told from the scheduler's doing.
  EXPECT_EQ(judged({.steps = 1000, .work = in_turn({8}, 4)}), kEven);
}

TEST(Straggler, IsNotARankThatHasItsTurn) {
  for (const int ranks : {2, 3, 16}) {
    for (const double usual : {0.1, 30.0}) {
      const auto in_blocks = [=](int rank, int step) {
        return Work{step / 25 == rank ? 100 : usual};
      };
      EXPECT_EQ(judged({.replicas = ranks, .steps = 25 * ranks, .work = in_blocks}),
                slow(Cause::uneven_work))
          << ranks << " ranks, " << usual;
    }
  }
}

TEST(Straggler, RanksThatShareCoresAreNoFinding) {
  Job job = TimedJob({.work = in_turn({100}, 4)}).job();
  for (Record& rank : job.ranks) {
    rank.pace.starved_share = 0.4;
    rank.operations.back().runtime = Runtime::torch;
  }
  EXPECT_EQ(judged(job), kEven);
  EXPECT_EQ(estimate_slowdown(job)->losses.front().cause, Cause::busy_cores);
}

TEST(Straggler, IsNotARankThatWaitsForOneWithoutARecord) {
  Job job = TimedJob({.replicas = 5,
                      .work =
                          [](int rank, int /*step*/) {
                            return Work{rank == 4 ? 200.0 : rank == 1 ? 120 : 20};
                          }})
                .job();
  job.ranks.pop_back();
  EXPECT_EQ(judged(job).culprits, RankSet());
}

TEST(Slowdown, NeedsSomeHistory) {
  EXPECT_FALSE(estimate_slowdown(TimedJob({.steps = 30}).job()));
  EXPECT_FALSE(estimate_slowdown(TimedJob({.steps = 5, .work = with_extra({1}, {1000})}).job()));
  EXPECT_FALSE(estimate_slowdown(TimedJob({.replicas = 1, .steps = 100}).job()));
  const auto even = estimate_slowdown(TimedJob({.steps = 100}).job());
  EXPECT_NEAR(even->factor, 1, 0.001);
  EXPECT_TRUE(even->losses.empty());
}

TEST(Slowdown, IsWithinATenthOfARerunWithEvenWork) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    std::mt19937 random(seed);
    const auto between = [&](int low, int high) {
      return std::uniform_int_distribution(low, high)(random);
    };
    TimedPlan plan{.replicas = between(3, 5),
                   .stages = between(1, 3),
                   .steps = between(60, 90),
                   .microbatches = between(2, 4),
                   .ranks_of_node = between(1, 8)};
    if (seed % 2 == 0) plan.ring = 40 * (plan.stages == 1 ? 1 : 4 * plan.microbatches);
    const int culprit = between(0, plan.size() - 1);
    const Work extra{static_cast<double>(between(25, 60))};
    const unsigned kind = seed / 2 % 3;
    const WorkOf base = kind == 0   ? with_extra({culprit}, extra)
                        : kind == 1 ? in_turn(extra, plan.size())
                                    : with_extra({}, {});
    plan.work = [=](int rank, int step) {
      return Work{base(rank, step).milliseconds +
                  static_cast<double>(common::mix(seed, uint64_t{1000} * rank + step) >> 54) /
                      1024};
    };
    const TimedJob run(plan);
    const auto estimate = estimate_slowdown(run.job());
    ASSERT_TRUE(estimate) << seed;
    EXPECT_NEAR(estimate->factor / true_slowdown(plan), 1, 0.1) << seed;
    EXPECT_EQ(judged(run.job()), kind == 0   ? slow(Cause::rank, {culprit})
                                 : kind == 1 ? slow(Cause::uneven_work)
                                             : kEven)
        << seed;
  }
}

}  // namespace
}  // namespace ranktrace::analysis
