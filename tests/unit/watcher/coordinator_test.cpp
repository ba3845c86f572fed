// The rounds, with no files and no clock.
#include <gmock/gmock.h>

#include <set>

#include "tests/unit/watcher/simulated_job.h"

namespace ranktrace::watcher::nodes {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using timing::kHour;
using timing::kMillisecond;
using timing::kMinute;
using timing::kSecond;

// All nodes are there, and the first leader has been found.
struct RunningJob : SimulatedJob {
  explicit RunningJob(const Options& options = {}) : SimulatedJob(options) {
    run_for(20 * kSecond);
  }

  void end_all() {
    for (const SimulatedNode& node : nodes) {
      if (node.is_alive && !node.has_ended) end(node.name);
    }
  }
};

TEST(Election, TheNodeOfRankZeroLeadsFromTheStart) {
  const RunningJob job;
  EXPECT_THAT(job.leaders(), ElementsAre(0));
  EXPECT_EQ(job.medium.winners.size(), 1U);
}

TEST(Election, WithoutRankZeroNobodyLeadsUntilAnAlarm) {
  SimulatedJob job({});
  job.nodes[0].is_alive = false;
  job.run_for(kMinute);
  EXPECT_THAT(job.leaders(), IsEmpty());
  job.fail(2);
  job.run_for(kSecond);
  EXPECT_THAT(job.leaders(), ElementsAre(2));
}

TEST(Election, RankZeroTakesTheLeadWhenItComesLateAndRepeatsNoVerdict) {
  SimulatedJob job({});
  job.nodes[0].is_alive = false;
  job.run_for(kSecond);
  job.fail(2);
  ASSERT_TRUE(job.run_until_printed(kMinute));
  job.nodes[0].is_alive = true;
  job.run_for(5 * kSecond);
  EXPECT_THAT(job.leaders(), ElementsAre(0));
  job.end(2);
  job.run_for(kMinute);
  EXPECT_THAT(job.printed(), ElementsAre("rank 2 failed"));
}

TEST(Election, ANodeThatMeetsNoOtherRaisesNoAlarm) {
  RunningJob job({.nodes = 1});
  job.fail(0);
  job.run_for(kMinute);
  EXPECT_FALSE(job.nodes[0].coordinator.has_company());
  EXPECT_THAT(job.judgements, IsEmpty());
}

TEST(Takeover, ADeadLeaderIsReplacedOnceItsTimeIsUp) {
  RunningJob job;
  job.nodes[0].is_alive = false;
  job.fail(3);
  job.run_for(timing::takeover_time(4) - 100 * kMillisecond);
  EXPECT_THAT(job.leaders(), IsEmpty());
  job.run_for(kSecond);
  EXPECT_THAT(job.leaders(), ElementsAre(3));
  job.run_for(kMinute);
  EXPECT_THAT(job.printed(), ElementsAre("rank 3 failed"));
}

TEST(Takeover, NodesThatGrowImpatientTogetherElectOneSuccessor) {
  RunningJob job({.nodes = 30, .world_size = 30, .faults = {.longest_delay = 500 * kMillisecond}});
  job.nodes[0].is_alive = false;
  job.begin_waiting();
  job.run_for(20 * kSecond);
  EXPECT_EQ(job.medium.winners.size(), 2U);
}

TEST(Takeover, ALeaderThatIsReplacedWhileItJudgesSaysNothing) {
  RunningJob job({.judging_time = 6 * kSecond});
  job.fail(3);
  ASSERT_TRUE(job.run_until(kMinute, [&] { return !job.judgements.empty(); }));
  job.end(3);
  job.run_for(kMinute);
  ASSERT_THAT(job.printed(), ElementsAre("rank 3 failed"));
  EXPECT_EQ(job.log[0].node, 3);
  EXPECT_FALSE(job.nodes[0].coordinator.is_leading());
}

TEST(Takeover, ASuccessorThatMissedTheLastRoundsCatchesUp) {
  RunningJob job;
  job.nodes[3].exchange.is_cut_off = true;
  job.fail(1);
  job.run_for(5 * kSecond);
  job.end(2);
  job.run_for(20 * kSecond);
  const uint32_t last = job.nodes[1].coordinator.round().number;
  ASSERT_GT(last, record::format::kOpeningRound + 1);

  job.nodes[0].is_alive = false;
  job.medium.round.reset();
  job.nodes[3].exchange.is_cut_off = false;
  job.fail(3);
  job.run_for(30 * kSecond);
  EXPECT_EQ(job.nodes[1].coordinator.round().last_judged, last + 1);
}

TEST(Rounds, AFailingRankIsHeldUntilItsRoundIsJudged) {
  RunningJob job;
  const Coordinator& failing = job.nodes[3].coordinator;
  job.fail(3);
  EXPECT_FALSE(failing.may_release_ranks());
  EXPECT_TRUE(job.run_until(timing::kHoldForOtherNodes + kSecond,
                            [&] { return failing.may_release_ranks(); }));
  EXPECT_THAT(failing.round().culprits, ElementsAre(3));
  EXPECT_TRUE(job.answers_of_last_node.at(0).with_whole_records);
}

TEST(Rounds, ARankWithWhichTheLogMayEndPrintsInsteadOfTheLeader) {
  RunningJob job;
  job.nodes[2].rank.is_last_in_log = true;
  job.fail(2);
  job.run_for(kMinute);
  ASSERT_THAT(job.printed(), ElementsAre("rank 2 failed"));
  EXPECT_EQ(job.log[0].node, 2);
}

TEST(Rounds, ALongWaitIsLookedAtAgainAtTheStallLimitAndNoSooner) {
  RunningJob job;
  job.nodes[1].rank.waiting_since = job.now();
  job.run_for(kSimulatedStall - 5 * kSecond);
  const size_t before = job.answers_of_last_node.size();
  EXPECT_EQ(before, 1U);
  job.run_for(30 * kSecond);
  EXPECT_EQ(job.answers_of_last_node.size(), before + 1);
  EXPECT_GE(job.judgements.back().longest_wait, kSimulatedStall);
  EXPECT_FALSE(job.answers_of_last_node.back().with_whole_records);
}

TEST(Cycle, ItCountsOnlyOnceASecondRoundShowsNoMove) {
  RunningJob job({.ends_job_on_hang = true});
  job.begin_waiting();
  ASSERT_TRUE(job.run_until_printed(10 * kSecond));
  ASSERT_GE(job.judgements.size(), 2U);
  EXPECT_EQ(job.judgements.back().cycle, job.judgements[job.judgements.size() - 2].cycle);
  EXPECT_TRUE(job.answers_of_last_node.back().with_whole_records);
  job.run_for(kMinute);
  EXPECT_THAT(job.printed(), ElementsAre("deadlock", "abort"));
  for (const SimulatedNode& node : job.nodes) EXPECT_TRUE(node.coordinator.round().ends_job);
}

TEST(Cycle, OneWhoseRanksMoveIsNeverSpokenOf) {
  RunningJob job({.ends_job_on_hang = true});
  job.begin_waiting();
  job.run_until(20 * kSecond, [&] { return ++job.nodes[2].rank.position == 0; });
  EXPECT_FALSE(job.judgements.back().cycle.empty());
  for (SimulatedNode& node : job.nodes) node.rank.waiting_since.reset();
  job.run_for(kMinute);
  EXPECT_THAT(job.printed(), IsEmpty());
}

TEST(CutOff, ALeaderDoesNotBlameTheNodesThatItCanNoLongerHear) {
  SimulatedJob job({});
  job.run_for(timing::kSecond);
  job.nodes[2].is_alive = false;
  job.begin_waiting();
  job.run_for(timing::kLostNode / 2);
  job.cut_off(0);
  EXPECT_TRUE(job.nodes[0].coordinator.has_left());
  EXPECT_TRUE(job.log.empty());
}

TEST(LostNode, ItIsNamedOnlyAfterItsTimeEvenIfItLed) {
  for (const int lost : {2, 0}) {
    RunningJob job;
    job.nodes[lost].is_alive = false;
    job.begin_waiting();
    job.run_for(timing::kLostNode);
    EXPECT_THAT(job.printed(), IsEmpty());
    job.run_for(timing::kLostNode);
    EXPECT_THAT(job.printed(), ElementsAre("lost node"));
  }
}

TEST(LostNode, OneThatAnswersLateIsJudgedWithTheRest) {
  RunningJob job;
  job.nodes[2].exchange.is_cut_off = true;
  job.begin_waiting();
  job.run_for(4 * kSecond);
  EXPECT_TRUE(job.judgements.at(0).has_silent_nodes);
  job.nodes[2].exchange.is_cut_off = false;
  job.run_for(kMinute);
  EXPECT_THAT(job.printed(), ElementsAre("deadlock"));
}

TEST(EndOfJob, AHealthyOneIsSilentAndItsNodesLeaveAtOnce) {
  RunningJob job;
  job.end_all();
  EXPECT_TRUE(job.run_until_all_have_left(kSecond));
  EXPECT_THAT(job.printed(), IsEmpty());
  EXPECT_TRUE(job.medium.is_closed);
  EXPECT_TRUE(job.medium.round->is_vacant);
}

TEST(EndOfJob, TheLastNodeTakesTheVacantSeatAndFindsWhatNoNodeCouldSee) {
  RunningJob job;
  for (const int name : {0, 1, 2}) job.end(name);
  job.run_for(kMinute);
  job.nodes[3].rank.has_wrong_numbers = true;
  job.end(3);
  EXPECT_TRUE(job.run_until_all_have_left(kSecond));
  ASSERT_THAT(job.printed(), ElementsAre("wrong numbers"));
  EXPECT_EQ(job.log[0].node, 3);
}

TEST(EndOfJob, ALeaderThatEndsFirstLeavesAnUnprovedFindingToItsSuccessor) {
  RunningJob job;
  job.nodes[0].rank.has_wrong_numbers = true;
  job.end(0);
  job.run_for(kMinute);
  EXPECT_TRUE(job.nodes[0].coordinator.has_left());
  EXPECT_THAT(job.printed(), IsEmpty());
  job.end_all();
  job.run_for(kMinute);
  EXPECT_THAT(job.printed(), ElementsAre("wrong numbers"));
}

TEST(EndOfJob, NodesOutstayADeadLeaderAtAnySize) {
  for (const int world_size : {4, 16'384, 100'000}) {
    RunningJob job({.world_size = world_size});
    job.nodes[0].is_alive = false;
    job.nodes[2].rank.has_failed = true;
    job.end_all();
    EXPECT_TRUE(job.run_until_all_have_left(timing::longest_linger(world_size) - kSecond));
    EXPECT_THAT(job.printed(), ElementsAre("rank 2 failed")) << world_size;
  }
}

TEST(EndOfJob, ANodeThatIsCutOffStaysNoLongerThanItsLimit) {
  RunningJob job;
  job.end(1);
  job.run_for(kMinute);
  job.nodes[2].exchange.is_cut_off = true;
  job.end(2);
  job.run_for(timing::longest_linger(4) - kSecond);
  EXPECT_FALSE(job.nodes[2].coordinator.has_left());
  job.run_for(2 * kSecond);
  EXPECT_TRUE(job.nodes[2].coordinator.has_left());
}

TEST(EndOfJob, ANodeThatCannotSaveDoesNotPassForEnded) {
  RunningJob job;
  job.can_save = false;
  job.end(1);
  EXPECT_TRUE(job.nodes[1].coordinator.has_left());
  EXPECT_FALSE(job.nodes[1].coordinator.has_saved());
  EXPECT_FALSE(job.medium.attendance.at(1).has_ended);
}

TEST(WaitAlarm, AHabitOfLongWaitsRunsOutOfCreditAndALongerOneStillCounts) {
  WaitAlarm alarm(0);
  uint64_t position = 1;
  const auto raises = [&](int64_t duration) {
    const std::vector<RankWait> waits{{.position = position, .duration = duration}};
    const bool is_due = alarm.is_due(waits, kSimulatedStall, 0);
    if (is_due) alarm.note_answer(waits);
    return is_due;
  };
  int alarms = 0;
  for (; position <= 100; ++position) {
    for (const int64_t wait : {kSecond / 2, 2 * kSecond, 3 * kSecond})
      alarms += raises(wait) ? 1 : 0;
  }
  EXPECT_EQ(alarms, WaitAlarm::kMaxCredit);
  EXPECT_TRUE(raises(8 * kSecond));
}

Faults faults_of_seed(unsigned seed) {
  return {seed, static_cast<int>(seed % 4) * 10, (seed / 4 % 4) * 300 * kMillisecond};
}

TEST(LossAndDelay, AHealthyJobWritesNextToNothingAndReadsRarely) {
  for (const unsigned seed : {0, 15}) {
    RunningJob job({.faults = faults_of_seed(seed)});
    for (SimulatedNode& node : job.nodes) node.exchange.reads = node.exchange.writes = 0;
    job.run_for(kHour);
    for (const SimulatedNode& node : job.nodes) {
      const bool leads = node.name == 0;
      EXPECT_EQ(node.exchange.writes, leads ? 1 : 0);
      EXPECT_LE(node.exchange.reads,
                kHour / (leads ? timing::kLeaderIdleLook : timing::kListenWhenIdle));
    }
    EXPECT_THAT(job.printed(), IsEmpty());
  }
}

void expect_one_printer_for_each_term(const SimulatedJob& job) {
  std::set<std::pair<uint32_t, std::string>> said;
  for (const SimulatedJob::Line& line : job.log) {
    EXPECT_EQ(line.node, job.medium.winners.at(line.term));
    EXPECT_TRUE(said.emplace(line.term, line.text).second) << line.text;
  }
}

TEST(LossAndDelay, AFailureGetsItsVerdictThoughNodesDieAndEnd) {
  for (unsigned seed = 0; seed < 320; ++seed) {
    SCOPED_TRACE(seed);
    const int count = 3 + static_cast<int>(seed % 5);
    RunningJob job({.nodes = count, .world_size = count, .faults = faults_of_seed(seed)});
    const auto below = [&](int64_t limit) {
      return static_cast<int64_t>(job.medium.random() % limit);
    };
    const auto culprit = static_cast<int>(below(count));
    // In half of the runs another node has died, which may be the leader.
    if (below(2) == 0) job.nodes[(culprit + 1 + below(count - 1)) % count].is_alive = false;
    job.fail(culprit);
    for (const SimulatedNode& node : job.nodes) {
      job.run_for(below(2 * kSecond));
      if (node.is_alive) job.end(node.name);
    }
    EXPECT_TRUE(job.run_until_all_have_left(timing::longest_linger(count) + kSecond));
    ASSERT_FALSE(job.log.empty());
    EXPECT_THAT(job.printed(), testing::Each("rank " + std::to_string(culprit) + " failed"));
    expect_one_printer_for_each_term(job);
  }
}

TEST(LossAndDelay, AHangGetsItsVerdictAndEveryNodeLearnsOfIt) {
  for (unsigned seed = 0; seed < 160; ++seed) {
    SCOPED_TRACE(seed);
    RunningJob job({.ends_job_on_hang = true, .faults = faults_of_seed(seed)});
    const bool loses_node = seed / 16 % 2 == 1;
    job.nodes[job.medium.random() % 4].is_alive = !loses_node;
    job.begin_waiting();
    job.run_for(kMinute);
    const std::string verdict = loses_node ? "lost node" : "deadlock";
    EXPECT_THAT(job.printed(), testing::Contains(verdict));
    EXPECT_THAT(job.printed(), testing::Each(testing::AnyOf(verdict, "abort")));
    expect_one_printer_for_each_term(job);
    EXPECT_EQ(job.leaders().size(), 1U);
    for (const SimulatedNode& node : job.nodes) {
      if (!node.is_alive) continue;
      EXPECT_EQ(node.coordinator.round().verdict, verdict);
      EXPECT_EQ(node.coordinator.round().ends_job, !loses_node);
    }
  }
}

}  // namespace
}  // namespace ranktrace::watcher::nodes
