#include "tests/unit/analysis/job_builder.h"

namespace ranktrace::analysis {
namespace {

constexpr int64_t kLong = 121 * common::kSecond;

std::vector<std::string_view> gaps_of(const JobBuilder& builder) {
  const Job job = builder.build();
  std::vector<std::string_view> names;
  for (const Gap& gap : diagnose(job, {120 * common::kSecond}).gaps)
    names.push_back(name_of(gap.why));
  return names;
}

// clang-format off
TEST(Streams, AHostIsNamedHoweverFarTheOthersHaveRunOn) {
  JobBuilder job(3);
  job.rank(2).others().queues(kAllReduce, Start::seen);
  for (int ahead = 0; ahead < 200; ++ahead) job.after(common::kSecond).queues(kAllReduce, Start::not_yet);
  EXPECT_EQ(outcome_of(job), blames(Kind::stuck, {2}));
}

TEST(Streams, AGpuThatNeverStartsWhatItsHostQueued) {
  EXPECT_EQ(outcome_of(JobBuilder(3).rank(1).queues(kAllReduce, Start::not_yet).others().queues(kAllReduce, Start::seen).after(kLong)),
            blames(Kind::stuck, {1}));
}

TEST(Streams, NobodyIsBlamedIfAllGpusAreAlike) {
  EXPECT_EQ(outcome_of(JobBuilder(3).all().queues(kAllReduce, Start::not_yet).after(kLong)), blames(Kind::healthy));
  EXPECT_EQ(outcome_of(JobBuilder(3).all().queues(kAllReduce, Start::seen).after(kLong)), blames(Kind::comm_error));
  const auto unknown = JobBuilder(3).all().queues(kAllReduce, Start::unknown).after(kLong);
  EXPECT_EQ(outcome_of(unknown), blames(Kind::incomplete));
  EXPECT_THAT(gaps_of(unknown), testing::ElementsAre("start_unseen"));
}

TEST(Streams, WorkThatHasLeftTheRingBlamesNoGpu) {
  const auto overrun = [](Record& rank) {
    rank.gpu.oldest_unfinished = rank.operations[1].number;
    rank.operations.erase(rank.operations.begin(), rank.operations.begin() + 2);
  };
  const auto ahead = [](JobBuilder job) { return job.queues(kAllReduce, Start::seen).queues(kAllReduce, Start::not_yet); };
  EXPECT_EQ(outcome_of(ahead(JobBuilder(3).ranks({0, 1})).each(overrun).after(kLong)), blames(Kind::stuck, {2}));
  EXPECT_THAT(outcome_of(ahead(JobBuilder(3).all()).rank(0).each(overrun).after(kLong)).second, testing::IsEmpty());
}

TEST(Replays, OneThatIsSkippedOrNeverStartedNamesTheRank) {
  const std::vector graph{kAllReduce, kAllReduce};
  EXPECT_EQ(outcome_of(JobBuilder(3).ranks({0, 2}).replays(graph, Start::seen).after(kLong)), blames(Kind::stuck, {1}));
  EXPECT_EQ(outcome_of(JobBuilder(3).ranks({0, 2}).replays(graph, Start::seen).others().replays(graph, Start::not_yet).after(kLong)),
            blames(Kind::stuck, {1}));
  EXPECT_EQ(outcome_of(JobBuilder(3).all().replays(graph, Start::seen).after(kLong)), blames(Kind::incomplete));
}

TEST(Replays, APeerMayRunTheSameCollectivesOneByOne) {
  EXPECT_EQ(outcome_of(JobBuilder(2).rank(0).replays({kAllReduce, kAllReduce}, Start::seen)
                           .rank(1).queues(kAllReduce, Start::seen).of_floats(8).finishes().after(kLong)),
            blames(Kind::stuck, {1}));
}

TEST(Streams, AGpuThatNeverFinishesWhatItsPeersDid) {
  const auto behind = [](std::vector<int> ranks) {
    return JobBuilder(4).all().queues(kAllReduce, Start::seen).of_floats(8).ranks(std::move(ranks)).others().finishes()
        .queues(kAllReduce, Start::seen).after(kLong);
  };
  EXPECT_EQ(outcome_of(behind({1})), blames(Kind::stuck, {1}));
  // One of the two may only lack the other's last piece.
  EXPECT_EQ(outcome_of(behind({1, 2})), blames(Kind::stuck));
}

TEST(Streams, AReceiveThatIsOnlyPostedBlocksNobody) {
  const auto posted = [] { return JobBuilder(3).rank(2).queues(kReceive, Start::seen, 0); };
  EXPECT_EQ(outcome_of(posted().after(kLong)), blames(Kind::healthy));
  EXPECT_EQ(outcome_of(posted().others().queues(kAllReduce, Start::seen).after(kLong)), blames(Kind::stuck, {2}));
}

TEST(Streams, ARankThatMayWaitForItsReceiveIsNotBlamedWithItsSender) {
  EXPECT_EQ(outcome_of(JobBuilder(4).rank(2).queues(kReceive, Start::seen, 3).ranks({0, 1}).queues(kAllReduce, Start::seen).after(kLong)),
            blames(Kind::stuck, {3}));
}

TEST(Threads, AHelpersWaitDoesNotExcuseTheMainThread) {
  const auto on_helper = [](Record& rank) { rank.operations.back().thread = 7; };
  EXPECT_EQ(outcome_of(JobBuilder(3).rank(2).waits_in(kReceive, 0).each(on_helper).others().waits_in(kBarrier).after(kLong)),
            blames(Kind::stuck, {2}));
}

TEST(Gaps, AnOperationWhoseEndIsNotReportedMayStillBeAwaited) {
  const auto untracked = [](Record& rank) { rank.operations.back().state = State::untracked; };
  const auto job = JobBuilder(3).rank(1).completes(kReceive, 2).each(untracked).rank(0).waits_in(kReceive, 1).after(kLong);
  EXPECT_EQ(outcome_of(job), blames(Kind::incomplete));
  EXPECT_THAT(gaps_of(job), testing::ElementsAre("end_unseen"));
}

TEST(Gaps, ARankInsideAnUnhookedMpiCallIsNotBlamed) {
  const auto with_frame_in = [](const char* library) {
    Job job = JobBuilder(3, Runtime::mpi).rank(2).others().waits_in(kBarrier).after(kLong).others().each([](Record& rank) {
      rank.snapshots[0] = {.time = 1, .position = rank.operation_count, .machine_state = std::make_shared<MachineState>()};
    }).build();
    job.unwind = [&](const MachineState&) { return std::vector<NativeFrame>{{std::make_shared<Module>(Module{library})}}; };
    return diagnose(job, {120 * common::kSecond}).culprits;
  };
  EXPECT_THAT(with_frame_in("/lib/libmpi.so.40"), testing::IsEmpty());
  EXPECT_THAT(with_frame_in("/lib/libm.so.6"), testing::ElementsAre(2));
}

TEST(Gaps, NeverPassForHealthWhereTheyMayHideAFailure) {
  const auto finished = [] { return JobBuilder(2).all().exits(0).rank(1); };
  EXPECT_EQ(outcome_of(finished().has_no_record()), blames(Kind::incomplete));
  EXPECT_EQ(outcome_of(finished().each([](Record& rank) { rank.dropped.groups = 1; })), blames(Kind::incomplete));
  const auto newer = [](Record& rank) { rank.unknown_parts = 1, rank.operations.back().is_understood = false; };
  EXPECT_EQ(outcome_of(finished().each(newer)), blames(Kind::incomplete));
  EXPECT_THAT(gaps_of(finished().each([](Record& rank) { rank.unknown_parts = 1; })), testing::ElementsAre("unknown_value"));
}

JobBuilder& makes_group(JobBuilder& job, int line, uint32_t members, bool returns = true) {
  (returns ? job.completes(OperationKind::new_group) : job.waits_in(OperationKind::new_group)).at_line(line);
  return job.each([&](Record& rank) { rank.operations.back().tag.shape_digest = members, ++rank.groups.front().setups; });
}

TEST(SkippedGroup, IsNamedOnceALaterGroupHangs) {
  JobBuilder job(4);
  makes_group(job.rank(3).others(), 5, 1);
  makes_group(job.ranks({0, 1}), 6, 2);
  JobBuilder harmless = job;
  makes_group(harmless.ranks({2, 3}), 6, 2).after(kLong);
  EXPECT_EQ(outcome_of(harmless), blames(Kind::healthy));

  const Job hung = makes_group(job.ranks({2, 3}), 6, 2, false).after(6 * common::kSecond).build();
  const Diagnosis found = diagnose(hung, {kLong});
  EXPECT_THAT(found.culprits, testing::ElementsAre(3));
  ASSERT_NE(found.as<found::SkippedGroup>(), nullptr);
  EXPECT_EQ(found.as<found::SkippedGroup>()->skipped.operation->site->python.front().line, 5);
}

TEST(SkippedGroup, SilentOnOneRanksExtraCall) {
  JobBuilder job(4);
  makes_group(job.rank(0), 5, 1);
  const Job hung = makes_group(job.all(), 6, 2, false).after(6 * common::kSecond).build();
  EXPECT_EQ(diagnose(hung, {kLong}).as<found::SkippedGroup>(), nullptr);
}
// clang-format on

}  // namespace
}  // namespace ranktrace::analysis
