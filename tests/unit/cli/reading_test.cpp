#include <gmock/gmock.h>

#include <cstdlib>

#include "analysis/load/load.h"
#include "analysis/symbols/resolved.h"
#include "cli/progress_line.h"

namespace ranktrace::cli {
namespace {

using common::File;
using common::kMillisecond;

// Version 1's writers made these of the two records beside them. They must open, whole, for ever.
TEST(StoredRecords, AFormatOnePackAndBundleStillOpen) {
  for (const std::string path :
       {TEST_DATA "/format-1/sample.pack", TEST_DATA "/format-1/sample.bundle"}) {
    const analysis::Job job = analysis::load_job({&path, 1});
    EXPECT_TRUE(job.unreadable.empty()) << path;
    ASSERT_EQ(job.ranks.size(), 2U) << path;
    EXPECT_EQ(job.ranks[0].operations.size(), 3U);
    EXPECT_EQ(job.ranks[1].host, "node-07");
    EXPECT_EQ(job.ranks[1].errors.at(0)->message, "bad batch");
    EXPECT_EQ(job.ranks[1].throws.at(0).stack->native.at(0).module->path, "/jobs/libsolver.so");
    ASSERT_NE(job.resolved, nullptr);
    EXPECT_FALSE(job.resolved->excerpts.empty());
  }
}

TEST(Progress, IsToldOfEachFile) {
  const std::vector<std::string> paths{TEST_DATA "/format-1/rank-0.rec",
                                       TEST_DATA "/format-1/rank-1.rec"};
  std::vector<std::pair<size_t, size_t>> calls;
  analysis::load_job(
      paths, {.progress = [&](size_t done, size_t total) { calls.emplace_back(done, total); }});
  EXPECT_THAT(calls, testing::ElementsAre(std::pair(0U, 2U), std::pair(1U, 2U)));
}

// What arrives at `reader` of a read that has these updates, in milliseconds from its start.
std::string shown(int writer, int reader, std::initializer_list<int> times) {
  setenv("TERM", "xterm", 1);
  {
    ProgressLine line(writer, 0);
    for (const int time : times) line.update(time, 1000, time * kMillisecond);
  }
  common::write_all(writer, "$");
  std::string text;
  for (char letter = 0; read(reader, &letter, 1) == 1 && letter != '$';) text += letter;
  return text;
}

TEST(Progress, IsShownOnlyForALongReadOnATerminal) {
  const File screen(posix_openpt(O_RDWR | O_NOCTTY));
  ASSERT_TRUE(screen && unlockpt(screen.descriptor()) == 0);
  const File terminal(ptsname(screen.descriptor()), O_RDWR | O_NOCTTY);
  ASSERT_TRUE(terminal);
  EXPECT_EQ(shown(terminal.descriptor(), screen.descriptor(), {0, 499}), "");
  EXPECT_EQ(shown(terminal.descriptor(), screen.descriptor(), {0, 500, 550, 600}),
            "\r\x1b[K[ranktrace]: read 500 of 1000 files"
            "\r\x1b[K[ranktrace]: read 600 of 1000 files\r\x1b[K");

  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const File reader(ends[0]);
  const File writer(ends[1]);
  EXPECT_EQ(shown(writer.descriptor(), reader.descriptor(), {0, 500, 600}), "");
}

}  // namespace
}  // namespace ranktrace::cli
