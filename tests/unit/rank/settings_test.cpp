#include "common/settings.h"

#include <gtest/gtest.h>

#include <string>

#include "common/spelling.h"
#include "record/live/live_folder.h"

namespace ranktrace::common {
namespace {

// Stands in for the whole environment while it lives.
class Environment {
 public:
  explicit Environment(std::vector<std::string> entries) : entries_(std::move(entries)) {
    for (std::string& entry : entries_) pointers_.push_back(entry.data());
    pointers_.push_back(nullptr);
    environ = pointers_.data();
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() { environ = before_; }

 private:
  std::vector<std::string> entries_;
  std::vector<char*> pointers_;
  char** before_ = environ;
};

std::string warnings_in(std::vector<std::string> entries) {
  const Environment environment(std::move(entries));
  return std::string(setting_warnings().view());
}

TEST(Settings, FlagsAsPeopleTypeThem) {
  for (const char* on : {"1", "true", "ON", "Yes", " on\r"}) EXPECT_EQ(parse_flag(on), true) << on;
  for (const char* off : {"0", "FALSE", "off", "no"}) EXPECT_EQ(parse_flag(off), false) << off;
  for (const char* bad : {"", " ", "2", "onwards", "false-ish"})
    EXPECT_EQ(parse_flag(bad), std::nullopt) << bad;
}

TEST(Settings, Seconds) {
  EXPECT_EQ(parse_seconds("5"), 5'000'000'000);
  EXPECT_EQ(parse_seconds(".25"), 250'000'000);
  for (const char* bad : {"", ".", "-1", "1,5", "5s", "1e3", "99999999999999999999"}) {
    EXPECT_EQ(parse_seconds(bad), std::nullopt) << bad;
  }
}

TEST(Settings, TheActionOnAHangInAnyCase) {
  for (const std::string value : {"abort", "ABORT", " Abort\r", "REPORT"}) {
    const Environment environment({"RANKTRACE_ON_HANG=" + value});
    EXPECT_EQ(aborts_on_hang(), value != "REPORT") << value;
    EXPECT_EQ(setting_warnings().view(), "") << value;
  }
}

TEST(Settings, AMistypedNameGetsTheNearest) {
  const std::vector<std::pair<std::string, std::string>> slips{
      {"RANKTRACE_STAL_SECONDS", "RANKTRACE_STALL_SECONDS"},
      {"RANKTRACE_STALL_SECS", "RANKTRACE_STALL_SECONDS"},
      {"RANKTRACE_STALL", "RANKTRACE_STALL_SECONDS"},
      {"ranktrace_dir", "RANKTRACE_DIR"},
      {"RANK_TRACE_DIR", "RANKTRACE_DIR"},
      {"RNAKTRACE_DIR", "RANKTRACE_DIR"},
      {"RANKTRACE_DRI", "RANKTRACE_DIR"},
      {"RANKTRACE_ENABLE", "RANKTRACE_ENABLED"},
      {"RANKTRACE_SYMBOLISE", "RANKTRACE_SYMBOLIZE"},
      {"RANKTRACE_ONHANG", "RANKTRACE_ON_HANG"},
      {"RANKTRACE_CUDA_EVENT", "RANKTRACE_CUDA_EVENTS"}};
  for (const auto& [typed, meant] : slips) {
    const auto warning = Text<256>::of(
        "[ranktrace]: ", typed, " is not a setting, and is ignored; did you mean ", meant, "?\n");
    EXPECT_EQ(warnings_in({"HOME=/", typed + "=1"}), warning.view());
  }
}

TEST(Settings, OtherNamesGetNoWarning) {
  for (const Setting& setting : setting::kAll) {
    EXPECT_EQ(
        warnings_in({std::string(setting.name) + "=" +
                     std::string(setting.default_value.empty() ? "x" : setting.default_value)}),
        "");
  }
  for (const std::string name :
       {record::kRunVariable, "RANKTRACE_BUILD_TESTS", "RANKTRACE_SANITIZERS",
        "RANKTRACE_WARNINGS_AS_ERRORS", "RANKTRACE_ROOT", "RANKTRACE_HOME", "RANKTRACE_LIB",
        "RANKTRACE_BIN", "RANKTRACE_LOG", "RANKTRACE_VERSION", "RANKTRACE_SERVICE_HOST",
        "RANKTRACE_PORT", "RANKTRACE", "RANKTRACE_", "RANK", "TRACE_DIR", "BACKTRACE_ENABLED",
        ""}) {
    EXPECT_EQ(warnings_in({name + "=1"}), "") << name;
  }
  EXPECT_EQ(warnings_in({"RANKTRACE_DRI=", "RANKTRACE_DRI"}), "");
  EXPECT_EQ(warnings_in({"RANKTRACE_DIR" + std::string(100'000, 'R') + "=1"}), "");
}

TEST(Settings, WarningsAreWholePrintableLines) {
  const std::string warnings =
      warnings_in(std::vector<std::string>(1000, "RANKTRACE_DIR\x1b=somewhere"));
  EXPECT_EQ(std::count(warnings.begin(), warnings.end(), '\n'), 16);
  EXPECT_TRUE(warnings.starts_with("[ranktrace]: RANKTRACE_DIR\\x1b is not")) << warnings;
  EXPECT_TRUE(warnings.ends_with("?\n"));
}

TEST(Spelling, CountsSlips) {
  EXPECT_EQ(count_slips("kitten", "sitting"), 3);
  EXPECT_EQ(count_slips("reprot", "REPORT"), 1);
  EXPECT_EQ(count_slips("", "run"), 3);
  EXPECT_EQ(count_slips("run", ""), 3);
}

TEST(Text, CutsOffWhatDoesNotFit) {
  EXPECT_EQ(Text<32>::of(INT64_MIN, ' ', Hex{255}).view(), "-9223372036854775808 ff");
  EXPECT_EQ(Text<4>::of("abc", "def").view(), "abc");
}

}  // namespace
}  // namespace ranktrace::common
