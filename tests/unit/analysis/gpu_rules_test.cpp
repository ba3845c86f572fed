#include "tests/unit/analysis/job_builder.h"

namespace ranktrace::analysis {
namespace {

using common::kSecond;
using record::Purpose;
using record::Runtime;
constexpr auto kCuda = record::ErrorKind::cuda_error;
constexpr auto kNccl = record::ErrorKind::nccl_error;
constexpr int kOutOfMemory = 2;
constexpr int kIllegalAddress = 700;

Error watchdog() {
  return {.kind = record::ErrorKind::cpp_exception, .thrown_type = "N3c1016DistBackendErrorE"};
}

Error abort_signal() {
  return {.kind = record::ErrorKind::signal, .flags = format::kOnWorkerThread, .code = SIGABRT};
}

// clang-format off
TEST(GpuFault, TheWatchdogsOfAllRanksAreSymptoms) {
  EXPECT_EQ(outcome_of(JobBuilder(4, Runtime::nccl).rank(2).has_failed_call(kCuda, kIllegalAddress, Purpose::monitor)
                           .others().posts(kAllReduce, -1).after(600 * kSecond).all().fails_with(watchdog())),
            blames(Kind::cuda_error, {2}));
}

TEST(GpuFault, IsAFindingOnceAPeerWaits) {
  EXPECT_EQ(outcome_of(JobBuilder(2, Runtime::nccl).rank(1).has_failed_call(kCuda, kIllegalAddress)), blames(Kind::healthy));
  EXPECT_EQ(outcome_of(JobBuilder(2, Runtime::nccl).rank(1).has_failed_call(kCuda, kIllegalAddress).others().posts(kAllReduce, -1)),
            blames(Kind::cuda_error, {1}));
}

TEST(GpuFault, SilentOnAFaultInADeadPeersMemory) {
  EXPECT_EQ(outcome_of(JobBuilder(3, Runtime::nccl).all().posts(kAllReduce, -1).rank(0).has_failed_call(kCuda, kIllegalAddress)
                           .rank(1).dies().rank(2).is_terminated()),
            blames(Kind::killed, {1}));
  EXPECT_EQ(outcome_of(JobBuilder(2, Runtime::nccl).rank(0).has_failed_call(kCuda, common::kPeerMemoryError).exits(1)),
            blames(Kind::comm_error));
}

TEST(FailedCall, ExplainsOnlyAnEndThatFollowsAtOnce) {
  const auto failed = [] { return JobBuilder(2).rank(1).has_failed_call(kCuda, kOutOfMemory); };
  EXPECT_EQ(outcome_of(failed().exits(1)), blames(Kind::cuda_error, {1}));
  EXPECT_EQ(outcome_of(failed().after(60 * kSecond).exits(1)), blames(Kind::exited, {1}));
  EXPECT_EQ(outcome_of(failed().raises("KeyError")), blames(Kind::exception, {1}));
  EXPECT_EQ(outcome_of(failed().all().completes(kAllReduce).rank(1).exits(1)), blames(Kind::exited, {1}));
}

TEST(FailedCall, ATransportErrorIsASymptomHoweverLateTheExit) {
  EXPECT_EQ(outcome_of(JobBuilder(2, Runtime::nccl).rank(0).has_failed_call(kNccl, common::kNcclRemoteError, Purpose::poll)
                           .after(60 * kSecond).exits(1)),
            blames(Kind::comm_error));
}

TEST(GivingUp, ARankThatWasWaitingForNcclIsAVictim) {
  const auto pending = [](int64_t time) { return JobBuilder(2, Runtime::nccl).rank(0).queues(kAllReduce, Start::seen).after(time); };
  const Error after_polling{.kind = record::ErrorKind::exit, .flags = format::kAfterPolling, .code = 1};
  const Error own_timeout{.flags = format::kAfterPolling, .type = "TimeoutError"};
  const auto in_cuda = [](Record& rank) { rank.gpu.calls_under_way = 1; };
  EXPECT_EQ(outcome_of(pending(30 * kSecond).fails_with(after_polling).others().is_terminated()), blames(Kind::stuck, {1}));
  EXPECT_EQ(outcome_of(pending(30 * kSecond).fails_with(own_timeout).others().is_terminated()), blames(Kind::stuck, {1}));
  EXPECT_EQ(outcome_of(pending(30 * kSecond).each(in_cuda).fails_with(abort_signal()).others().is_terminated()), blames(Kind::stuck, {1}));
  EXPECT_EQ(outcome_of(pending(480 * kSecond).fails_with(abort_signal()).others().is_terminated()), blames(Kind::stuck, {1}));
}

TEST(GivingUp, PendingWorkExcusesNoFailureOfTheRanksOwn) {
  for (const Start start : {Start::seen, Start::not_yet}) {
    const auto pending = [&] { return JobBuilder(2, Runtime::nccl).rank(0).queues(kAllReduce, start).after(30 * kSecond); };
    EXPECT_EQ(outcome_of(pending().exits(1).others().is_terminated()), blames(Kind::exited, {0}));
    EXPECT_EQ(outcome_of(pending().fails_with(abort_signal()).others().is_terminated()), blames(Kind::crash, {0}));
    EXPECT_EQ(outcome_of(pending().fails_with({.flags = format::kAfterPolling, .type = "KeyError"})), blames(Kind::exception, {0}));
    EXPECT_EQ(outcome_of(pending().raises("KeyError").aborts_its_work()), blames(Kind::exception, {0}));
    EXPECT_EQ(outcome_of(pending().raises("KeyError").has_failed_call(kNccl, common::kNcclRemoteError, Purpose::poll)), blames(Kind::exception, {0}));
  }
}

JobBuilder timed_out() {
  return JobBuilder(3, Runtime::nccl).rank(2).others().queues(kAllReduce, Start::seen).after(10 * kSecond).aborts_its_work();
}

TEST(GivingUp, TheVerdictFromBeforeTheAbortStands) {
  const auto ran_on = [] { return timed_out().after(kSecond).queues(kAllReduce, Start::seen).finishes().after(15 * kSecond); };
  EXPECT_EQ(outcome_of(timed_out().after(3600 * kSecond)), blames(Kind::stuck, {2}));
  EXPECT_EQ(outcome_of(ran_on()), blames(Kind::stuck, {2}));
  EXPECT_EQ(outcome_of(ran_on().makes_a_communicator().fails_with(abort_signal()).others().is_terminated()), blames(Kind::stuck, {2}));
  // The aborted collective has left wrong numbers behind.
  EXPECT_EQ(outcome_of(ran_on().raises("AssertionError")), blames(Kind::stuck, {2}));
  EXPECT_EQ(outcome_of(ran_on().has_failed_call(kCuda, kIllegalAddress).exits(1)), blames(Kind::stuck, {2}));
}

TEST(GivingUp, WorkThatIsQueuedAfterTheAbortShowsNoFinishedPeer) {
  const auto late = [] { return JobBuilder(4, Runtime::nccl).rank(2).others().queues(kAllReduce, Start::seen).after(10 * kSecond).aborts_its_work(); };
  EXPECT_EQ(outcome_of(late().rank(2).queues(kAllReduce, Start::seen).finishes().after(kSecond)), blames(Kind::stuck, {2}));
}

TEST(GivingUp, ARankOfAnotherNodeThatComesAfterTheTimeoutWasStuck) {
  const auto comes_after = [](int64_t pause) { return JobBuilder(3, Runtime::nccl).all().of_floats(8).rank(2).is_on_another_node().others().queues(kAllReduce, Start::seen).rank(2).after(pause).queues(kAllReduce, Start::seen); };
  const auto times_out = [](int64_t time) { return [time](Record& rank) { rank.gpu.give_up_time = rank.operations.back().end_time = time, rank.operations.back().state = record::State::failed; }; };
  EXPECT_EQ(outcome_of(comes_after(60 * kSecond).after(10 * kSecond).aborts_its_work().others().each(times_out(11 * kSecond))), blames(Kind::stuck, {2}));
  EXPECT_EQ(outcome_of(comes_after(5 * kSecond).after(10 * kSecond).aborts_its_work().others().each(times_out(11 * kSecond))), blames(Kind::comm_error));
}

TEST(GivingUp, AJobMayRecover) {
  EXPECT_EQ(outcome_of(timed_out().makes_a_communicator()), blames(Kind::healthy));
  EXPECT_EQ(outcome_of(timed_out().makes_a_communicator().raises("KeyError")), blames(Kind::exception, {0, 1}));
}

JobBuilder& has_error(JobBuilder& job, int code, const std::string& text) { return job.has_failed_call(kNccl, code, Purpose::poll, text); }
JobBuilder all_in_collective() { return JobBuilder(4, Runtime::nccl).all().queues(kAllReduce, Start::seen).after(20 * kSecond); }
constexpr const char* kClosed = "socketProgress: Connection closed by remote peer";
constexpr const char* kRetries = "NET/IB: Got completion from peer 10.0.0.2<1> with status=12";

TEST(Transport, TheRankWhoseOwnFailedFirstIsNamedWhateverTheCode) {
  for (const auto& [code, text] : {std::pair{common::kNcclSystemError, "Network is down"}, {common::kNcclRemoteError, kRetries}}) {
    JobBuilder job = all_in_collective();
    has_error(job.rank(2), code, text).aborts_its_work();
    EXPECT_EQ(outcome_of(job), blames(Kind::comm_error, {2}));
    has_error(job.others(), common::kNcclRemoteError, kClosed).aborts_its_work().all().fails_with(abort_signal());
    EXPECT_EQ(outcome_of(job), blames(Kind::comm_error, {2}));
  }
}

TEST(Transport, NobodyIsNamedIfBothEndsOrAllRanksHaveTheError) {
  JobBuilder both_ends = all_in_collective();
  has_error(both_ends.rank(1).is_on_another_node().ranks({1, 2}), common::kNcclRemoteError, kRetries).fails_with(abort_signal());
  EXPECT_EQ(outcome_of(both_ends), blames(Kind::comm_error));
  JobBuilder all = all_in_collective();
  EXPECT_EQ(outcome_of(has_error(all, common::kNcclSystemError, "Network is down").fails_with(abort_signal())), blames(Kind::comm_error));
  JobBuilder closed = all_in_collective();
  EXPECT_EQ(outcome_of(has_error(closed.rank(0), common::kNcclRemoteError, kClosed).fails_with(abort_signal())), blames(Kind::comm_error));
}

TEST(Transport, ALinkThatFailsAfterAPeerHasGoneNamesNobodyElse) {
  JobBuilder killed = all_in_collective().rank(3).dies();
  EXPECT_EQ(outcome_of(has_error(killed.rank(0), common::kNcclRemoteError, kRetries).fails_with(abort_signal())), blames(Kind::killed, {3}));
  JobBuilder aborted = all_in_collective().rank(3).is_on_another_node().aborts_its_work();
  EXPECT_EQ(outcome_of(has_error(aborted.rank(0), common::kNcclRemoteError, kRetries).fails_with(abort_signal())), blames(Kind::comm_error));
  JobBuilder unknown = all_in_collective().rank(3).has_no_record();
  EXPECT_EQ(outcome_of(has_error(unknown.rank(0), common::kNcclRemoteError, kRetries).fails_with(abort_signal())), blames(Kind::incomplete));
}
// clang-format on

}  // namespace
}  // namespace ranktrace::analysis
