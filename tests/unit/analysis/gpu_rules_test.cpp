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

TEST(FailedCall, ARankThatGivesUpOnNcclIsAVictim) {
  EXPECT_EQ(outcome_of(JobBuilder(2, Runtime::nccl).rank(0).posts(kAllReduce, -1).after(30 * kSecond).exits(1).others().is_terminated()),
            blames(Kind::stuck, {1}));
}
// clang-format on

}  // namespace
}  // namespace ranktrace::analysis
