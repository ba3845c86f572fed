#include "analysis/load/load.h"

#include <gmock/gmock.h>

namespace ranktrace::analysis {
namespace {

struct Part {
  uint64_t attempt;
  std::vector<int> ranks;
  int64_t start;
  uint64_t job = 7;
  std::string host;
  uint64_t meeting = 0;
  uint32_t round = 0;
};

Job job_of(const std::vector<Part>& parts) {
  std::vector<Record> records;
  for (const Part& part : parts) {
    for (const int rank : part.ranks) {
      records.emplace_back().identity = {.attempt = part.attempt,
                                         .job = part.job,
                                         .start_wall_time = part.start,
                                         .rank = rank,
                                         .world_size = 4};
      records.back().host = part.host;
      records.back().meeting = {part.meeting, part.round};
    }
  }
  return assemble_job(records);
}

// The attempt that each rank of the chosen job came from.
std::vector<uint64_t> attempts_chosen(const std::vector<Part>& parts) {
  std::vector<uint64_t> attempts;
  for (const Record& rank : job_of(parts).ranks) attempts.push_back(rank.identity.attempt);
  return attempts;
}

using testing::ElementsAre;

TEST(Assemble, NodesAreJoinedByTheirToken) {
  EXPECT_THAT(attempts_chosen({{1, {0, 1}, 10}, {2, {2, 3}, 11}}), ElementsAre(1, 1, 2, 2));
  EXPECT_THAT(attempts_chosen({{1, {0, 1}, 10, 8}, {2, {2, 3}, 11}}), ElementsAre(2, 2));
  EXPECT_THAT(attempts_chosen({{1, {0, 1}, 10, 0}, {2, {2, 3}, 11, 0}}), ElementsAre(2, 2));
}

TEST(Assemble, EachNodesLatestAttemptCountsWhateverItsClock) {
  EXPECT_THAT(
      attempts_chosen({{1, {0, 1}, 10}, {2, {0, 1}, 20}, {3, {2, 3}, 510}, {4, {2, 3}, 520}}),
      ElementsAre(2, 2, 4, 4));
}

TEST(Assemble, NodesThatRestartedUnequallyOftenStayApart) {
  EXPECT_THAT(attempts_chosen({{1, {0, 1}, 10}, {2, {0, 1}, 20}, {3, {2, 3}, 11}}),
              ElementsAre(2, 2));
}

TEST(Assemble, AReplacedHostWithAFastClockDoesNotBringBackItsAttempt) {
  EXPECT_THAT(attempts_chosen({{1, {0, 1}, 10, 7, "a", 5},
                               {2, {2, 3}, 9000, 7, "b", 5},
                               {3, {0, 1}, 20, 7, "a", 6},
                               {4, {2, 3}, 3, 7, "c", 6}}),
              ElementsAre(3, 3, 4, 4));
  // Without a shared folder, nothing says which of b and c belongs to which attempt of a.
  EXPECT_EQ(attempts_chosen({{1, {0, 1}, 10, 7, "a"},
                             {2, {2, 3}, 9000, 7, "b"},
                             {3, {0, 1}, 20, 7, "a"},
                             {4, {2, 3}, 3, 7, "c"}})
                .size(),
            2U);
}

TEST(Assemble, ANodeThatMissedTheLatestRoundIsSilent) {
  const Job job = job_of({{1, {0, 1}, 10, 7, "a", 5, 4}, {2, {2, 3}, 11, 7, "b", 5, 3}});
  EXPECT_THAT(job.missing_ranks(), ElementsAre(2, 3));
  ASSERT_EQ(job.silent_hosts.size(), 1U);
  EXPECT_EQ(job.silent_hosts.front().host, "b");
}

TEST(Assemble, ACopyCountsOnce) {
  EXPECT_THAT(attempts_chosen({{1, {0, 1, 1}, 10}}), ElementsAre(1, 1));
}

}  // namespace
}  // namespace ranktrace::analysis
