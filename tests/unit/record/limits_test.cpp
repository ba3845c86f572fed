// Input past the limits of docs/reference/limits.md is refused before it costs much memory or time.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "analysis/load/records/reader.h"
#include "analysis/symbols/names.h"
#include "analysis/symbols/source.h"
#include "common/clock.h"
#include "record/live/writer.h"

namespace ranktrace {
namespace {

namespace fs = std::filesystem;
namespace format = record::format;
using record::Priority;

constexpr size_t kMebibyte = size_t{1} << 20;

// A sanitizer maps memory of its own as it goes.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kCanCapMemory = false;
#else
constexpr bool kCanCapMemory = true;
#endif

// In a child, which may map `room` more bytes and compute for ten seconds.
template <typename Read>
void expect_under_cap(size_t room, Read read, const char* answer) {
  const auto capped = [&] {
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlim_t bytes = pages * getpagesize() + room;
    const rlimit memory{bytes, bytes};
    const rlimit seconds{10, 10};
    if ((kCanCapMemory && setrlimit(RLIMIT_AS, &memory) != 0) ||
        setrlimit(RLIMIT_CPU, &seconds) != 0)
      _exit(1);
    std::fputs(read().c_str(), stderr);
    _exit(0);
  };
  EXPECT_EXIT(capped(), testing::ExitedWithCode(0), answer);
}

class LimitsTest : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(folder);
    ASSERT_TRUE(writer.create(path.c_str(), {.world_size = 1}));
  }

  void TearDown() override {
    writer.close();
    fs::remove_all(folder);
  }

  [[nodiscard]] format::Directory& directory() const {
    return *reinterpret_cast<format::Directory*>(writer.file().data());
  }

  void expect_answer(const char* answer, size_t room = 16 * kMebibyte) {
    const auto read = [&]() -> std::string {
      try {
        return analysis::read_record(path).path;
      } catch (const record::ReadError& error) {
        return error.what();
      }
    };
    expect_under_cap(room, read, answer);
  }

  // Of a Python file with nothing but line breaks.
  void expect_excerpt(size_t size, int line, int end_line, const char* answer) {
    analysis::Frame frame{.file = folder + "/job.py", .line = line, .end_line = end_line};
    std::ofstream(frame.file) << std::string(size, '\n');
    struct stat status {};
    ASSERT_EQ(stat(frame.file.c_str(), &status), 0);
    frame.stamp = {status.st_size, common::nanoseconds(status.st_mtim)};
    const auto read = [&] {
      const analysis::Excerpt excerpt = analysis::excerpt_of(frame);
      return std::to_string(excerpt.lines.size()) + " lines; " + excerpt.problem;
    };
    expect_under_cap(24 * kMebibyte, read, answer);
  }

  const std::string folder = testing::TempDir() + "ranktrace-limits-" + std::to_string(getpid());
  const std::string path = folder + "/rank-0.rec";
  record::Writer writer;
};

TEST_F(LimitsTest, ARecordWithinTheLimitsIsReadUnderTheSameCap) {
  for (int count = 0; count < 5000; ++count) writer.add_operation({});
  expect_answer("rank-0.rec");
}

TEST_F(LimitsTest, ARecordOver256MiB) {
  directory().sections[directory().section_count - 1].size = format::kMaxFileSize;
  fs::resize_file(path, size_t{2} * format::kMaxFileSize);
  expect_answer("damaged");
}

TEST_F(LimitsTest, AHugeFileThatIsNoRecord) {
  directory().magic = {};
  fs::resize_file(path, size_t{8} << 30);
  expect_answer("not a ranktrace record");
}

TEST_F(LimitsTest, TooManyRanks) {
  writer.header().identity.world_size = format::kMaxRanks + 1;
  expect_answer("bad identity");
}

TEST_F(LimitsTest, AGroupWithTooManyRanks) {
  const format::RankRun run{0, format::kMaxRanks + 1, 1};
  writer.add_group(
      {.id = 1, .members = writer.add(format::EntryKind::members, run, Priority::routine)});
  expect_answer("bad group members");
}

TEST_F(LimitsTest, AGroupThatNamesItsRanksOverAndOver) {
  const std::vector<format::RankRun> runs(100, {0, format::kMaxRanks, 1});
  writer.add_group({.id = 1,
                    .members = writer.add_bytes(format::EntryKind::members, runs.data(),
                                                runs.size() * sizeof runs[0], Priority::routine)});
  expect_answer("bad group members");
}

TEST_F(LimitsTest, TooLongAChainOfCauses) {
  format::Ref cause = 0;
  for (int depth = 0; depth < 20'000; ++depth)
    cause = writer.add(format::EntryKind::error, format::Error{.cause = cause}, Priority::failure);
  writer.list_error(cause, true);
  expect_answer("bad error");
}

TEST_F(LimitsTest, ASmallRecordThatExpandsToGigabytes) {
  const format::Ref name = writer.add_text(std::string(kMebibyte, 'x'), Priority::routine);
  for (uint64_t id = 1; id <= 1024; ++id) writer.add_group({.id = id, .name = name});
  expect_answer("expands to more than 256 MiB", 300 * kMebibyte);
}

TEST_F(LimitsTest, ASourceFileOver16MiB) {
  expect_excerpt(16 * kMebibyte + 1, 1, 1, "0 lines; the source file is over 16 MiB");
}

TEST_F(LimitsTest, MillionsOfLinesCostNoMoreThanTheirBytes) {
  expect_excerpt(4 * kMebibyte, 4'000'000, 4'000'002, "^3 lines; $");
  expect_excerpt(4 * kMebibyte, 1, 4'000'000, "0 lines; the expression is over 10,000 lines");
}

void expect_left_mangled(const std::string& symbol) {
  const auto read = [&] {
    return std::string(analysis::demangle(symbol) == symbol ? "mangled" : "readable");
  };
  expect_under_cap(16 * kMebibyte, read, "mangled");
}

TEST(SymbolLimits, ASymbolOver16KiB) { expect_left_mangled("_Z1f" + std::string(16 << 10, 'i')); }

// Each parameter is a pair of the one before it.
std::string doubling_symbol(size_t parameters) {
  std::string symbol = "_Z1f1AIiiE";
  for (const char last : std::string_view("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", parameters))
    symbol += {'S', '_', 'I', 'S', last, '_', 'S', last, '_', 'E'};
  return symbol;
}

TEST(SymbolLimits, AShortSymbolForANameOfGigabytes) {
  EXPECT_EQ(analysis::demangle(doubling_symbol(1)), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
  expect_left_mangled(doubling_symbol(36));
}

}  // namespace
}  // namespace ranktrace
