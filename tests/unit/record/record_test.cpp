#include <gmock/gmock.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "analysis/load/load.h"
#include "analysis/load/records/reader.h"
#include "analysis/rules/diagnose.h"
#include "record/format_1.h"
#include "record/image.h"
#include "record/live/writer.h"
#include "report/json/json.h"
#include "report/text/report_text.h"

namespace ranktrace::record {
namespace {

namespace fs = std::filesystem;

constexpr Capacity kSmall{.operations = 8, .groups = 2, .throws = 1, .arena_bytes = 1000};

std::string contents_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

class RecordTest : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(folder);
    ASSERT_TRUE(writer.create(path.c_str(), {.rank = 1, .world_size = 4}, kSmall));
  }

  void TearDown() override {
    writer.close();
    fs::remove_all(folder);
  }

  void add_operations(uint64_t count) {
    for (uint64_t added = 0; added < count; ++added)
      writer.add_operation({.sequence = writer.position() + 1});
  }

  void expect_refused(const std::string& bytes) {
    std::ofstream(copy, std::ios::binary) << bytes;
    EXPECT_THROW(analysis::read_record(copy), ReadError);
  }

  const std::string folder = testing::TempDir() + "ranktrace-test-" + std::to_string(getpid());
  const std::string path = folder + "/live.rec";
  const std::string copy = folder + "/copy.rec";
  Writer writer;
};

TEST_F(RecordTest, AnOperationHasTheLastStepLabelBeforeIt) {
  add_operations(1);
  for (int step = 0; step < 100; ++step) writer.label_step(step);
  add_operations(2);
  writer.label_step(-7);
  analysis::Record record = analysis::read_record(path);
  EXPECT_EQ(record.step_of(1), std::nullopt);
  EXPECT_EQ(record.step_of(2), 99);
  EXPECT_EQ(record.step_of(3), 99);
  EXPECT_EQ(record.step_of(4), -7);

  for (int step = 0; step < 200; ++step) writer.label_step(step), add_operations(1);
  record = analysis::read_record(path);
  EXPECT_EQ(record.step_of(203), 199);
  EXPECT_EQ(record.step_of(141), 137);
  EXPECT_EQ(record.step_of(140), std::nullopt);
}

TEST_F(RecordTest, TheRingKeepsTheLatestAndCountsAll) {
  add_operations(19);
  const analysis::Record record = analysis::read_record(path);
  EXPECT_EQ(record.operation_count, 19U);
  ASSERT_EQ(record.operations.size(), 8U);
  EXPECT_EQ(record.operations.front().sequence, 12U);
  EXPECT_EQ(writer.find_operation(11), nullptr);
  EXPECT_NE(writer.find_operation(12), nullptr);
}

TEST_F(RecordTest, ASlotThatWasClaimedAndNotFilledIsSkipped) {
  add_operations(9);
  ++writer.header().operation_count;
  EXPECT_EQ(analysis::read_record(path).operations.back().number, 9U);
}

TEST_F(RecordTest, ReadingWhileTheRankWritesNeverGivesATornOperation) {
  std::atomic<bool> done = false;
  std::thread rank([&] {
    while (!done) add_operations(1);
  });
  for (int round = 0; round < 3000; ++round) {
    for (const analysis::Operation& operation : analysis::read_record(path).operations)
      EXPECT_EQ(operation.sequence, operation.number);
  }
  done = true;
  rank.join();
}

TEST_F(RecordTest, AFullArenaStillHasRoomForTheFailure) {
  while (writer.add_text("a call site", Priority::routine) != 0) {
  }
  const format::Error error{.message = writer.add_text("the cause", Priority::failure)};
  writer.list_error(writer.add(format::EntryKind::error, error, Priority::failure), true);
  const analysis::Record record = analysis::read_record(path);
  EXPECT_EQ(record.dropped.entries, 1U);
  EXPECT_EQ(record.errors.at(0)->message, "the cause");
}

TEST_F(RecordTest, OnlyAFreedGroupGivesUpItsSlot) {
  writer.add_group({.id = 1});
  format::Group* second = writer.add_group({.id = 2});
  EXPECT_EQ(writer.add_group({.id = 3}), nullptr);
  second->flags |= format::kFreed;
  EXPECT_EQ(writer.add_group({.id = 4}), second);
  EXPECT_NE(analysis::read_record(path).find_group(1), nullptr);
}

TEST_F(RecordTest, MembersKeepTheirOrder) {
  const std::vector<int32_t> ranks{0, 2, 4, 6, 9, 8, 7, 100};
  writer.add_group({.id = 1, .members = writer.add_members(ranks)});
  const analysis::Members members = analysis::read_record(path).groups.at(0).members;
  EXPECT_EQ(members.runs.size(), 3U);
  for (size_t index = 0; index < ranks.size(); ++index)
    EXPECT_EQ(members.at(static_cast<int>(index)), ranks[index]);
  for (int rank = 0; rank < 102; ++rank) {
    EXPECT_EQ(members.contains(rank), std::count(ranks.begin(), ranks.end(), rank) == 1) << rank;
  }
}

TEST_F(RecordTest, AnErrorThatIsItsOwnCauseIsRefused) {
  const format::Error error{.cause = writer.header().arena_used};
  writer.list_error(writer.add(format::EntryKind::error, error, Priority::failure), true);
  EXPECT_THROW(analysis::read_record(path), ReadError);
}

TEST_F(RecordTest, AnyChangeToASavedRecordIsNoticed) {
  add_operations(3);
  writer.add_text("text", Priority::routine);
  Image image;
  ASSERT_EQ(image.load(path.c_str()), LoadResult::ok);
  ASSERT_TRUE(image.save(copy));
  EXPECT_EQ(analysis::read_record(copy).operations.size(), 3U);
  const std::string saved = contents_of(copy);
  for (size_t at = 0; at < saved.size(); at += 7) {
    std::string changed = saved;
    changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
    expect_refused(changed);
    expect_refused(saved.substr(0, at));
  }
}

TEST_F(RecordTest, AShortHistoryIsStretchedToHoldUnfinishedWork) {
  Writer large;
  ASSERT_TRUE(large.create(path.c_str(), {.world_size = 1}, {.operations = 64}));
  for (uint64_t number = 1; number <= 150; ++number) {
    const bool is_posted = number > 130 && number % 2 == 1;
    large.add_operation(
        {.sequence = number, .state = is_posted ? State::posted : State::completed});
  }
  Image image;
  ASSERT_EQ(image.load(path.c_str(), 50), LoadResult::ok);
  ASSERT_TRUE(image.save(copy));
  large.close();
  EXPECT_EQ(analysis::read_record(copy).operations.front().sequence, 101U);
  for (const std::string& file : {path, copy}) {
    const analysis::Record record = analysis::Reader(4).read(file);
    EXPECT_TRUE(record.is_shortened);
    ASSERT_EQ(record.operations.size(), 32U);
    for (size_t index = 0; index < 32; ++index)
      EXPECT_EQ(record.operations[index].sequence, 119 + index);
  }
}

// A live record has no seal, so there the reader's own checks are all that there is.
TEST_F(RecordTest, AScrambledLiveRecordOfFormatOneIsRefusedOrReportedWithoutACrash) {
  std::string original = contents_of(TEST_DATA "/format-1/rank-1.rec");
  format_1::Header header{};
  std::memcpy(&header, original.data(), sizeof header);
  header.seal = 0;
  header.copy_time = 0;
  header.layout.arena.size = header.arena_used;
  std::memcpy(original.data(), &header, sizeof header);
  std::vector<size_t> used;
  for (size_t at = 0; at < original.size(); ++at) {
    if (original[at] != 0) used.push_back(at);
  }

  std::mt19937 random(1);
  int read = 0;
  for (int round = 0; round < 400; ++round) {
    std::string bytes = original;
    for (int change = 0; change < 6; ++change)
      bytes[used[random() % used.size()]] = static_cast<char>(random());
    std::ofstream(copy, std::ios::binary) << bytes;
    const analysis::Job job = analysis::load_job({&copy, 1});
    if (job.ranks.empty()) continue;
    analysis::Symbolizer symbolizer(false);
    const auto verdict = report::make_verdict(job, diagnose(job, {}), symbolizer);
    EXPECT_THAT(report::render_report(job, verdict, false).plain(),
                testing::HasSubstr("[ranktrace]: verdict: "));
    read += report::report_json(job, verdict, &symbolizer).empty() ? 0 : 1;
  }
  EXPECT_GT(read, 20);
  EXPECT_LT(read, 400);
}

}  // namespace
}  // namespace ranktrace::record
