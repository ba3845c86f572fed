// The limits of what is written for a cluster's monitoring, which no small job reaches.
#include <filesystem>

#include "common/files.h"
#include "report/text/lines.h"
#include "tests/unit/analysis/job_builder.h"
#include "watcher/fleet/metrics.h"
#include "watcher/fleet/target.h"

namespace ranktrace::watcher {
namespace {

using analysis::Kind;

TEST(Fleet, AMessageIsCutBetweenLines) {
  std::string line;
  for (int count = 0; count < 100; ++count) line += "é";
  report::Lines lines(report::kJobPrefix);
  for (int count = 0; count < 30; ++count) lines.add(0, line);
  const std::string message =
      Outcome{.text = lines.text().without(report::Style::prefix)}.message();
  EXPECT_EQ(message.size(), 4096 / 201 * 201);
  EXPECT_TRUE(message.starts_with(line) && message.ends_with(line + "\n"));
}

TEST(Fleet, AnOutcomeIsReadAsWrittenOrNotAtAll) {
  const Outcome outcome{Kind::stuck, {3, 16383}, -7, true, false, "1 2\nthree\n"};
  EXPECT_EQ(outcome_from(to_text(outcome)), outcome);
  for (const char* damaged : {"", "99 0 0 0 0\n", "1 0 0 0 0 -3\n"})
    EXPECT_EQ(outcome_from(damaged), std::nullopt) << damaged;
  EXPECT_EQ(outcome_from("1 0 0 0 0\n\x1b[2J\n").value().text.find('\x1b'), std::string::npos);
}

TEST(Fleet, ANodeOfManyRanksHasABoundedNumberOfSeries) {
  const auto lines_for = [](int ranks) {
    Outcome outcome{.kind = Kind::crash};
    for (int rank = 0; rank < ranks; ++rank) outcome.culprits.push_back(rank);
    const std::string text = render_metrics(analysis::JobBuilder(ranks).build(), outcome, true);
    return std::count(text.begin(), text.end(), '\n');
  };
  EXPECT_LT(lines_for(255), lines_for(256));
  EXPECT_EQ(lines_for(1000), lines_for(256));
}

TEST(Fleet, AChangeThatHangsIsLeftBehindAndNoOtherJoinsIt) {
  const common::Setting setting{"FLEET_TEST_TARGET", common::SettingType::text, "", ""};
  setenv(setting.name, "file", 1);
  Target target(setting);
  std::promise<void> server_is_back;
  bool has_run = false;
  const auto next = [&](const std::string& path) { has_run = path == "/folder/file"; };

  testing::internal::CaptureStderr();
  target.apply("/folder", [back = server_is_back.get_future().share()](
                              const std::string& /*path*/) { back.wait(); });
  target.apply("/folder", next);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("does not answer"));
  EXPECT_FALSE(has_run);

  server_is_back.set_value();
  EXPECT_TRUE(common::wait_until(60 * common::kSecond, [&] {
    target.apply("/folder", next);
    return has_run;
  }));
}

}  // namespace
}  // namespace ranktrace::watcher
