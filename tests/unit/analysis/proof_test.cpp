// A proof needs complete evidence, since RANKTRACE_ON_HANG=abort acts on it.
#include <gtest/gtest.h>

#include "tests/unit/analysis/job_builder.h"

namespace ranktrace::analysis {
namespace {

using common::kSecond;

bool ends_job(const Job& job) { return diagnose(job, {120 * kSecond}).is_hang; }

JobBuilder receiving_from_each_other() {
  JobBuilder job(2, Runtime::mpi);
  job.rank(0).waits_in(kReceive, 1).after(3 * kSecond).rank(1).waits_in(kReceive, 0);
  return job.after(3 * kSecond);
}

TEST(Proof, WaitsThatWereNeverOpenTogetherAreNoCycle) {
  Job job = receiving_from_each_other().build();
  EXPECT_TRUE(ends_job(job));
  job.ranks[0].copy_time = job.ranks[1].operations.back().start_time - kSecond;
  EXPECT_FALSE(ends_job(job));
}

TEST(Proof, MessagesAcrossClocksNeedARoundOfTheWatchers) {
  JobBuilder job = receiving_from_each_other();
  EXPECT_FALSE(ends_job(job.rank(1).is_on_another_node().build()));
  EXPECT_TRUE(ends_job(job.all().each([](Record& rank) { rank.meeting.round = 2; }).build()));
}

TEST(Proof, ARequestThatHasLeftTheHistoryMayMatch) {
  const auto has_old_request = [](Record& rank) { rank.open_requests = 1; };
  EXPECT_FALSE(ends_job(receiving_from_each_other().each(has_old_request).build()));
}

TEST(Proof, AShortTimeLimitCountsUnlessNothingCouldCatchIt) {
  JobBuilder job(3);
  job.rank(2).waits_in(kBarrier).others().waits_in(kAllReduce).after(3 * kSecond);
  EXPECT_TRUE(ends_job(job.build()));
  job.all().at_line(1).each([](Record& rank) { rank.groups[0].short_time_limit = 10 * kSecond; });
  EXPECT_FALSE(ends_job(job.build()));
  job.each([](Record& rank) {
    rank.snapshots[0] = {
        .time = 1, .position = rank.operation_count, .stack = rank.operations.back().site};
  });
  EXPECT_TRUE(ends_job(job.build()));
}

TEST(Proof, OtherSizesMayStillCompleteWhenALateMemberComes) {
  JobBuilder job(4);
  job.rank(0)
      .waits_in(kBroadcast, 0)
      .of_floats(4)
      .ranks({1, 2})
      .waits_in(kBroadcast, 0)
      .of_floats(8);
  EXPECT_FALSE(ends_job(job.after(3 * kSecond).build()));
  EXPECT_TRUE(
      ends_job(job.rank(3).waits_in(kBroadcast, 0).of_floats(8).after(3 * kSecond).build()));
}

TEST(Proof, ACallThatMayYetBeRefusedIsNoMismatch) {
  Job job = JobBuilder(3)
                .rank(2)
                .others()
                .waits_in(kBroadcast, 0)
                .after(3 * kSecond)
                .rank(2)
                .waits_in(kBroadcast, 99)
                .build();
  EXPECT_TRUE(diagnose(job, {120 * kSecond}).shows_trouble());
  job.ranks[2].copy_time = job.ranks[2].operations.back().start_time + 1;
  EXPECT_FALSE(diagnose(job, {120 * kSecond}).shows_trouble());
}

TEST(Healthy, IsSaidOfDurationsThatWouldOverflowTheirSum) {
  JobBuilder job(2);
  for (int step = 0; step < 4; ++step)
    job.all().completes(kBarrier).rank(step % 2).taking(INT64_MAX - 10 * kSecond);
  EXPECT_EQ(outcome_of(job), blames(Kind::healthy));
}

TEST(Healthy, IsNotSaidOfAJobThatTimedOutOnItsWayOut) {
  JobBuilder job(3);
  job.rank(2).queues(kAllReduce, Start::not_yet).others().queues(kAllReduce, Start::seen);
  JobBuilder catches = job;
  job.all().finalizes().after(30 * kSecond).aborts_its_work().exits(0);
  EXPECT_EQ(outcome_of(job), blames(Kind::stuck, {2}));
  catches.all().after(30 * kSecond).aborts_its_work().finalizes().exits(0);
  EXPECT_EQ(outcome_of(catches), blames(Kind::healthy));
}

}  // namespace
}  // namespace ranktrace::analysis
