// The exchange through a shared folder, and what it makes of damaged messages.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "common/timing.h"
#include "watcher/handover.h"
#include "watcher/nodes/exchange/folder_exchange.h"
#include "watcher/nodes/exchange/round_json.h"

namespace ranktrace::watcher::nodes {
namespace {

Round full_round() {
  return {2, 7, 6, true, true, true, 1, 3, {1, 3}, "[ranktrace]: verdict: \"é\"\n\tmore\n"};
}

TEST(RoundJson, AnyFieldOfAnotherTypeOrOutOfRangeSpoilsTheRound) {
  const std::string sound = round_to_json(full_round());
  ASSERT_EQ(round_from_json(sound, 4), full_round());
  const std::vector<std::pair<std::string, std::string>> changes{
      {R"("term":2)", R"("term":-2)"},
      {R"("term":2)", R"("term":4294967298)"},
      {R"("term":2)", R"("term":2.5)"},
      {R"("term":2)", R"("term":"2")"},
      {R"("term":2)", R"("other":2)"},
      {R"("number":7)", R"("number":1e999)"},
      {R"("last_judged":6)", R"("last_judged":8)"},
      {R"("printer":3)", R"("printer":4)"},
      {R"("printer":3)", R"("printer":18446744073709551615)"},
      {R"("rank_to_signal":1)", R"("rank_to_signal":-2)"},
      {R"("ends_job":true)", R"("ends_job":1)"},
      {"[1,3]", "[3,1]"},
      {"[1,3]", "[1,4]"},
      {"[1,3]", "1"}};
  for (const auto& [from, to] : changes) {
    std::string text = sound;
    EXPECT_EQ(round_from_json(text.replace(text.find(from), from.size(), to), 4), std::nullopt)
        << to;
  }
  for (size_t size = 0; size + 1 < sound.size(); ++size)
    EXPECT_EQ(round_from_json(sound.substr(0, size), 4), std::nullopt) << size;
  const size_t depth = kMaxRoundBytes / 2;
  EXPECT_EQ(round_from_json(std::string(depth, '[') + std::string(depth, ']'), 4), std::nullopt);
}

TEST(RoundJson, AnyVerdictGetsThroughAndCannotSteerATerminal) {
  Round round = full_round();
  for (const char byte : {'"', '\x01', '\xff'}) {
    round.verdict.assign(kMaxRoundBytes, byte);
    EXPECT_THAT(round_from_json(round_to_json(round), 4).value().verdict, testing::EndsWith("\n"));
  }
  round.verdict = "HERE";
  std::string text = round_to_json(round);
  text.replace(text.find("HERE"), 4, R"(\u001b[2J)");
  EXPECT_EQ(round_from_json(text, 4).value().verdict, "?[2J");
}

class SharedFolder : public testing::Test {
 protected:
  SharedFolder() { std::filesystem::create_directories(meeting_ / "nodes"); }
  ~SharedFolder() override { std::filesystem::remove_all(folder_); }

  std::string folder_ = testing::TempDir() + "exchange-" + std::to_string(getpid());
  std::filesystem::path meeting_ = folder_ + "/.meeting";
  FolderExchange first_{folder_, 0, 4};
  FolderExchange second_{folder_, 2, 4};
};

TEST_F(SharedFolder, OneNodeGetsATermAndTheOtherReadsItsRound) {
  EXPECT_EQ(second_.read_round(), std::nullopt);
  EXPECT_TRUE(first_.claim_term(2));
  EXPECT_FALSE(second_.claim_term(2));
  EXPECT_EQ(second_.read_news().value().term, 2U);
  EXPECT_TRUE(first_.write_round(full_round()));
  EXPECT_EQ(second_.read_round(), full_round());
}

TEST_F(SharedFolder, TheGraverAlarmStandsUntilItIsCleared) {
  for (const Alarm alarm : {Alarm::failure, Alarm::wait, Alarm::wait})
    EXPECT_TRUE(second_.raise(alarm));
  EXPECT_EQ(first_.read_news().value().alarm, Alarm::failure);
  first_.clear_alarms();
  EXPECT_EQ(first_.read_news().value().alarm, std::nullopt);
}

TEST_F(SharedFolder, EachNodeHasOneEntryAndStrayNamesAreNoNodes) {
  for (const char* name : {"nodes/notes", "nodes/9-1-ended", "nodes/1-x-running", "nodes/1-1-gone",
                           "nodes/1-4294967296-ended", "term-4294967295", "term-"})
    std::ofstream(meeting_ / name).put('\n');
  first_.attend({0, 0, false});
  EXPECT_FALSE(first_.has_other_node().value());
  second_.attend({2, 0, false});
  second_.attend({2, 5, true});
  EXPECT_TRUE(first_.has_other_node().value());
  EXPECT_THAT(first_.read_attendance().value(),
              testing::UnorderedElementsAre(Attendance{0, 0, false}, Attendance{2, 5, true}));
  EXPECT_EQ(first_.read_news().value().term, 0U);
}

TEST_F(SharedFolder, AFolderThatIsGoneFailsRatherThanLookEmpty) {
  std::filesystem::remove_all(meeting_);
  EXPECT_FALSE(first_.read_news().has_value());
  EXPECT_FALSE(first_.read_attendance().has_value());
  EXPECT_FALSE(first_.write_round(full_round()));
  EXPECT_FALSE(first_.attend({}));
  EXPECT_FALSE(first_.raise(Alarm::wait));
}

TEST_F(SharedFolder, RunWaitsForALingeringWatcherAsLongAsItMayStay) {
  EXPECT_EQ(time_to_linger(folder_), 0);
  mark_as_lingering(folder_, 100'000);
  EXPECT_GT(time_to_linger(folder_), timing::longest_linger(100'000));
}

}  // namespace
}  // namespace ranktrace::watcher::nodes
