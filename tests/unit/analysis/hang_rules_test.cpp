#include "tests/unit/analysis/job_builder.h"

namespace ranktrace::analysis {
namespace {

using common::kMillisecond;
using common::kSecond;
using record::Runtime;
namespace format = record::format;

JobBuilder mpi_job(int size) { return JobBuilder(size, Runtime::mpi); }

// The line of the finding's operation, or of the exception that explains it.
int line_of(const JobBuilder& builder) {
  const Job job = builder.build();
  const Finding finding = diagnose(job, {120 * kSecond});
  const auto& mismatch = std::get<found::Mismatch>(finding.what);
  return (mismatch.is_swallowed_cause ? mismatch.swallowed->stack : finding.operation->site)
      ->python.front()
      .line;
}

JobBuilder in_loop(int steps) {
  JobBuilder builder(4);
  for (int step = 0; step < steps; ++step) builder.all().completes(kAllReduce).at_line(10);
  return builder;
}

// `late` gives the rank that comes last in a step.
// clang-format off
TEST(Mismatch, TheMinorityIsBlamedEvenIfAllExitWithZero) {
  EXPECT_EQ(outcome_of(JobBuilder(4).all().completes(kAllReduce).of_floats(8).rank(2).of_floats(9).all().exits(0)), blames(Kind::mismatch, {2}));
  EXPECT_EQ(outcome_of(JobBuilder(4).rank(1).completes(kBroadcast, 1).others().completes(kBroadcast, 0)), blames(Kind::mismatch, {1}));
}

TEST(Mismatch, IsFoundInAJobSoLargeThatTheRulesRunSideBySide) {
  JobBuilder job(64);
  for (int step = 0; step < 2000; ++step) job.all().completes(kAllReduce);
  EXPECT_EQ(outcome_of(job), blames(Kind::healthy));
  EXPECT_EQ(outcome_of(job.rank(5).waits_in(kBarrier).others().waits_in(kAllReduce)), blames(Kind::mismatch, {5}));
}

TEST(Mismatch, NobodyIsBlamedWithoutAMajority) {
  EXPECT_EQ(outcome_of(JobBuilder(4).ranks({0, 1}).waits_in(kBarrier).others().waits_in(kAllReduce)), blames(Kind::mismatch));
  EXPECT_EQ(outcome_of(JobBuilder(5).rank(0).waits_in(kBarrier).ranks({1, 2}).waits_in(kAllReduce)), blames(Kind::mismatch));
  EXPECT_EQ(outcome_of(JobBuilder(5).rank(0).waits_in(kBarrier).others().waits_in(kAllReduce).rank(4).has_no_record()), blames(Kind::mismatch));
}

TEST(Mismatch, SilentOnOtherSitesAndOnUnevenCalls) {
  EXPECT_EQ(outcome_of(JobBuilder(4).all().completes(kAllReduce).at_line(3).rank(0).at_line(5)), blames(Kind::healthy));
  const auto uneven = [](Record& rank) { rank.operations.back().tag.flags |= format::kUneven; };
  EXPECT_EQ(outcome_of(JobBuilder(4).all().completes(kAllReduce).of_floats(8).each(uneven).rank(2).of_floats(9)), blames(Kind::healthy));
}

TEST(Mismatch, AnUnevenCallMustHaveRoomForAllThatIsSent) {
  const auto with_room = [](int64_t room) {
    return mpi_job(4).all().completes(record::OperationKind::all_to_all).of_floats(8)
        .each([](Record& rank) { rank.operations.back().tag.flags |= format::kUneven; })
        .rank(1).each([&](Record& rank) { rank.operations.back().tag.receive.count = room; });
  };
  EXPECT_EQ(outcome_of(with_room(7)), blames(Kind::mismatch));
  EXPECT_EQ(outcome_of(with_room(9)), blames(Kind::healthy));
}

TEST(Mismatch, ExplainsOnlyAFailureThatComesSoon) {
  const auto mismatched = [] { return JobBuilder(4).all().completes(kAllReduce).of_floats(8).rank(2).of_floats(9); };
  EXPECT_EQ(outcome_of(mismatched().rank(0).raises("UnpicklingError")), blames(Kind::mismatch, {2}));
  EXPECT_EQ(outcome_of(mismatched().all().completes(kBarrier).completes(kBarrier).completes(kBarrier).rank(0).raises("OSError")),
            blames(Kind::exception, {0}));
}

TEST(Mismatch, OlderThanTheRing) {
  const auto wrap = [](Record& rank) { rank.operation_count += 5000; };
  EXPECT_EQ(outcome_of(JobBuilder(4).all().each(wrap).exits(0).rank(3).each([](Record& rank) { rank.groups[0].digest = 1; })),
            blames(Kind::mismatch, {3}));
}

TEST(Mismatch, AMessageThatDoesNotFitBlamesItsReceiver) {
  const auto sent = [] { return JobBuilder(2).rank(0).posts(kSend, 1).of_floats(9).rank(1).posts(kReceive, 0); };
  EXPECT_EQ(outcome_of(sent().of_floats(8)), blames(Kind::mismatch, {1}));
  EXPECT_EQ(outcome_of(sent().of_floats(10)), blames(Kind::healthy));
  const auto of_unknown_type = [](Record& rank) { rank.operations.back().tag.receive.element_size = 0; };
  EXPECT_EQ(outcome_of(sent().of_floats(8).each(of_unknown_type)), blames(Kind::healthy));
}

TEST(Divergence, WalksBackToTheExtraCall) {
  EXPECT_EQ(line_of(in_loop(3).all().completes(kAllReduce).at_line(10).rank(0).at_line(4).all().completes(kAllReduce).at_line(10)
                        .rank(0).waits_in(kAllReduce).at_line(10).others().waits_in(kBarrier).at_line(20)), 4);
}

TEST(Divergence, ASwallowedExceptionMustExplainTheSkip) {
  const auto skipping = [](JobBuilder builder) {
    return builder.rank(2).waits_in(kBarrier).at_line(20).others().waits_in(kAllReduce).at_line(10);
  };
  EXPECT_EQ(line_of(skipping(in_loop(3).rank(2).swallows_at_line(8))), 8);
  EXPECT_EQ(line_of(skipping(in_loop(3).rank(2).swallows_at_line(12))), 20);
  EXPECT_EQ(line_of(skipping(in_loop(3).all().swallows_at_line(8))), 20);
}

TEST(Deadlock, ASymmetricCycleBlamesItsMembersAndNoBystander) {
  EXPECT_EQ(outcome_of(mpi_job(4).rank(1).waits_in(kReceive, 2).rank(2).waits_in(kReceive, 1).ranks({0, 3}).waits_in(kBarrier).after(2 * kSecond)),
            blames(Kind::deadlock, {1, 2}));
}

TEST(Deadlock, BlamesTheOneRankWithoutWhichThereIsNoCycle) {
  EXPECT_EQ(outcome_of(mpi_job(4).rank(0).waits_in(kBarrier).others().waits_in(kReceive, 0).after(2 * kSecond)), blames(Kind::deadlock, {0}));
  // A skipped send looks the same as an extra receive.
  EXPECT_EQ(outcome_of(mpi_job(4).rank(1).waits_in(kReceive, 0).others().waits_in(kBarrier).after(2 * kSecond)), blames(Kind::deadlock));
}

TEST(Deadlock, NamesAMessageWithAnotherTag) {
  const auto tagged = [](Record& rank) { rank.operations.back().tag.message_tag = 4; };
  const Job job = mpi_job(3).rank(0).completes(kSend, 1).each(tagged).rank(1).waits_in(kReceive, 0).others().waits_in(kBarrier).after(2 * kSecond).build();
  const auto sends = std::get<found::Deadlock>(diagnose(job, {120 * kSecond}).what).sends_with_other_tag;
  ASSERT_EQ(sends.size(), 1U);
  EXPECT_EQ(sends.front().operation->tag.message_tag, 4);
}

TEST(Deadlock, SilentWhileSomethingMayEndAWait) {
  const auto sends = [] { return mpi_job(2).rank(0).waits_in(kSend, 1).rank(1).waits_in(kSend, 0); };
  const auto threaded = [](Record& rank) { rank.features |= format::kMpiThreadMultiple; };
  EXPECT_EQ(outcome_of(sends().after(2 * kSecond)), blames(Kind::deadlock, {0, 1}));
  EXPECT_EQ(outcome_of(sends()), blames(Kind::healthy));
  EXPECT_EQ(outcome_of(sends().each(threaded).after(2 * kSecond)), blames(Kind::healthy));
  EXPECT_EQ(outcome_of(mpi_job(3).rank(0).waits_in(kReceive, format::kAnyPeer).rank(1).waits_in(kReceive, 0).after(9 * kSecond)), blames(Kind::healthy));
  EXPECT_EQ(outcome_of(mpi_job(2).rank(0).waits_in(kSend, 1).rank(1).waits_in(kReceive, 0).after(9 * kSecond)), blames(Kind::healthy));
}

TEST(Deadlock, AThreadThatMadeCallsCountsUnlessItSleepsAfterThem) {
  const auto cycle = [](uint32_t flags, int seen_thread, int64_t overlap) {
    const auto threaded = [=](Record& rank) {
      rank.features |= format::kMpiThreadMultiple;
      Operation& own = rank.operations.back();
      own.thread = 7;
      rank.operations[rank.operations.size() - 2].end_time = own.start_time + overlap;
      rank.snapshots[format::kOfOperatingThread] = {.time = own.start_time + kSecond, .position = own.number, .thread = seen_thread, .flags = flags};
    };
    return outcome_of(mpi_job(2).all().completes(kBarrier).rank(0).waits_in(kSend, 1).rank(1).waits_in(kSend, 0).all().each(threaded).after(4 * kSecond));
  };
  EXPECT_EQ(cycle(format::kOtherThreadsSleep, 7, 0), blames(Kind::deadlock, {0, 1}));
  EXPECT_EQ(cycle(0, 7, 0), blames(Kind::healthy));
  EXPECT_EQ(cycle(format::kOtherThreadsSleep, 8, 0), blames(Kind::healthy));
  EXPECT_EQ(cycle(format::kOtherThreadsSleep, 7, 2 * kSecond), blames(Kind::healthy));
}

TEST(Stuck, FollowsTheChainToItsEnd) {
  const auto chain = [] { return JobBuilder(3).rank(1).waits_in(kReceive, 2).rank(0).waits_in(kReceive, 1); };
  EXPECT_EQ(outcome_of(chain().after(10 * kSecond).times_out()), blames(Kind::stuck, {2}));
  EXPECT_EQ(outcome_of(chain().after(121 * kSecond)), blames(Kind::stuck, {2}));
  EXPECT_EQ(outcome_of(chain().after(100 * kSecond)), blames(Kind::healthy));
  EXPECT_EQ(outcome_of(chain().after(100 * kSecond).all().is_terminated()), blames(Kind::interrupted));
}

TEST(Stuck, ARankThatArrivesAfterTheTimeoutIsStillTheCulprit) {
  EXPECT_EQ(outcome_of(JobBuilder(3).ranks({0, 1}).waits_in(kBarrier).after(10 * kSecond).times_out()
                           .others().waits_in(kBarrier).loses_connection().raises("RuntimeError")),
            blames(Kind::stuck, {2}));
}

TEST(Stuck, BlamesNobodyWhereTheEvidenceIsShort) {
  const auto waiting = [] { return JobBuilder(4).rank(3).others().waits_in(kBarrier).after(121 * kSecond).others(); };
  const auto in_cuda = [](Record& rank) { rank.gpu.devices.resize(1), rank.gpu.calls_under_way = 1; };
  EXPECT_EQ(outcome_of(waiting()), blames(Kind::stuck, {3}));
  EXPECT_EQ(outcome_of(waiting().has_no_record()), blames(Kind::incomplete));
  // Rank 3 may be in a custom collective, but only if another rank is free to be its partner.
  EXPECT_EQ(outcome_of(waiting().each(in_cuda)), blames(Kind::stuck, {3}));
  EXPECT_EQ(outcome_of(JobBuilder(4).ranks({0, 1}).waits_in(kBarrier).after(121 * kSecond).others().each(in_cuda)), blames(Kind::incomplete));
  EXPECT_EQ(outcome_of(JobBuilder(4).rank(0).waits_in(kBarrier).after(121 * kSecond)), blames(Kind::stuck));
}

TEST(Stuck, OnlyALiveFrameOfTheDriverIsAWaitForTheGpu) {
  const auto with_stack_pointer = [](uint64_t pointer) {
    const auto driver = std::make_shared<analysis::Module>(analysis::Module{.path = "/lib/libcuda.so.1", .start = 0x40, .end = 0x50});
    const auto state = std::make_shared<analysis::MachineState>(analysis::MachineState{
        .registers = {pointer}, .stack_address = 800, .stack = std::string("A").append(31, '\0'), .modules = {driver}, .stack_pointer = pointer});
    return outcome_of(JobBuilder(4).rank(3).others().waits_in(kBarrier).after(121 * kSecond).others().each([&](Record& rank) {
      rank.gpu.devices.resize(1);
      rank.snapshots[0] = {.time = INT64_MAX / 2, .position = rank.operation_count, .machine_state = state};
    }));
  };
  EXPECT_EQ(with_stack_pointer(800), blames(Kind::incomplete));
  EXPECT_EQ(with_stack_pointer(808), blames(Kind::stuck, {3}));
}
// clang-format on

}  // namespace
}  // namespace ranktrace::analysis
