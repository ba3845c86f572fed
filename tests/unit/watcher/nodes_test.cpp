// The rules and the watcher's decisions for jobs on several nodes.
#include <filesystem>
#include <fstream>

#include "tests/unit/analysis/job_builder.h"
#include "watcher/cleanup.h"

namespace ranktrace::analysis {
namespace {

namespace fs = std::filesystem;
using common::kSecond;
using record::OperationKind;
using record::Runtime;

JobBuilder on_two_nodes(Runtime runtime = Runtime::mpi) {
  JobBuilder job(4, runtime);
  job.ranks({2, 3}).is_on_another_node();
  return job;
}

Finding with_second_node_silent(JobBuilder builder) {
  Job job = builder.ranks({2, 3}).has_no_record().build();
  job.silent_hosts = {{"gpu-07", {2, 3}}};
  const Finding finding = diagnose(job, {120 * kSecond});
  return {.what = finding.what, .kind = finding.kind, .culprits = finding.culprits};
}

TEST(Nodes, ASilentNodeIsNamedOnceTheOthersFailOrHaveWaited) {
  JobBuilder job = on_two_nodes(Runtime::torch);
  job.ranks({0, 1}).waits_in(OperationKind::all_reduce).after(5 * kSecond);
  EXPECT_FALSE(with_second_node_silent(job).shows_trouble());
  for (const JobBuilder& later :
       {JobBuilder(job).after(10 * kSecond), JobBuilder(job).times_out()}) {
    const Finding finding = with_second_node_silent(later);
    EXPECT_NE(finding.as<found::LostNode>(), nullptr);
    EXPECT_TRUE(finding.culprits.empty());
  }
  EXPECT_EQ(with_second_node_silent(job.ranks({0, 1}).dies()).kind, Kind::incomplete);
}

TEST(Nodes, AKillIsPlacedOnTheNodeWhereOthersWereSpared) {
  JobBuilder job = on_two_nodes();
  job.rank(3).dies().rank(2).is_killed_by_launcher().ranks({0, 1}).dies();
  EXPECT_EQ(outcome_of(job), blames(Kind::killed, {3}));
}

TEST(Nodes, NodesThatAllVanishHaveNoCulprit) {
  EXPECT_EQ(outcome_of(on_two_nodes().all().dies()).second, std::vector<int>());
}

TEST(Nodes, ANodesOnlyRankIsKilledWhileTheLauncherEndsTheRest) {
  JobBuilder job(2, Runtime::mpi);
  job.rank(1).is_on_another_node().dies().rank(0).is_terminated();
  EXPECT_EQ(outcome_of(job), blames(Kind::killed, {1}));
}

TEST(Nodes, AMessageThatWasSentClosesNoCycle) {
  JobBuilder job = on_two_nodes();
  job.rank(0).waits_in(OperationKind::receive, 2);
  job.rank(2)
      .completes(OperationKind::send, 0)
      .waits_in(OperationKind::receive, 0)
      .after(5 * kSecond);
  EXPECT_EQ(outcome_of(job), blames(Kind::healthy));
}

TEST(Nodes, ATimeoutWhileMakingAGroupIsASymptom) {
  JobBuilder job(2);
  job.rank(1).waits_in(OperationKind::init).after(60 * kSecond).each([](Record& rank) {
    rank.operations.back().state = record::State::failed;
  });
  job.fails_with({.position = 2, .type = "RuntimeError", .message = "Wait timeout"});
  EXPECT_NE(outcome_of(job), blames(Kind::exception, {1}));
}

TEST(Cleanup, OnlyOldFoldersThatHoldNothingButRecordsGo) {
  const fs::path kept = fs::path(testing::TempDir()) / ("cleanup-" + std::to_string(getpid()));
  const auto add = [&](const char* folder, const char* file, int days) {
    fs::create_directories(kept / folder);
    std::ofstream(kept / folder / file) << "bytes";
    fs::last_write_time(kept / folder, fs::file_time_type::clock::now() - std::chrono::days(days));
  };
  add("job-1-ab", "rank-0.rec", 31);
  add("job-ab.2", "node-8.pack", 31);
  add("job-2-ab", "rank-0.rec", 29);
  add("job-3-ab", "notes.txt", 31);
  add("job-that-i-renamed", "rank-0.rec", 31);
  add("job-4-ab", "report.txt", 0);
  const auto names = [&] {
    std::vector<std::string> found;
    for (const auto& entry : fs::directory_iterator(kept)) found.push_back(entry.path().filename());
    return found;
  };
  watcher::remove_old_jobs(kept / "job-4-ab", 0);
  EXPECT_EQ(names().size(), 6U);
  watcher::remove_old_jobs(kept / "job-4-ab", 30);
  EXPECT_THAT(names(), testing::UnorderedElementsAre("job-2-ab", "job-3-ab", "job-that-i-renamed",
                                                     "job-4-ab"));

  add("ab12.77", "rank-0.rec", 2);
  add("ab12.78", "rank-0.rec", 0);
  fs::create_symlink(kept / "ab12.77/rank-0.rec", kept / "pid-5");
  watcher::tidy_live_root(kept, 0);
  EXPECT_TRUE(fs::exists(kept / "ab12.77/rank-0.rec"));
  EXPECT_FALSE(fs::is_symlink(kept / "pid-5"));
  watcher::tidy_live_root(kept, 3);
  EXPECT_EQ(names().size(), 6U);
  watcher::tidy_live_root(kept, 2);
  EXPECT_EQ(names().size(), 5U);
  EXPECT_TRUE(fs::exists(kept / "ab12.78"));
  fs::remove_all(kept);
}

}  // namespace
}  // namespace ranktrace::analysis
