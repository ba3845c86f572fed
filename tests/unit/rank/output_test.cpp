#include "common/output.h"

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <array>
#include <climits>
#include <string>
#include <vector>

#include "common/files.h"

namespace ranktrace::common {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// What each system call carried: this kind of socket keeps them apart.
std::vector<std::string> writes_on_new_line(std::string_view lines) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends.data()), 0);
  const File reader(ends[0]);
  const File writer(ends[1]);
  write_on_new_line(writer.descriptor(), lines);

  std::vector<std::string> writes;
  std::array<char, size_t{2} * PIPE_BUF> buffer{};
  ssize_t size = 0;
  while ((size = read(reader.descriptor(), buffer.data(), buffer.size())) > 0)
    writes.emplace_back(buffer.data(), static_cast<size_t>(size));
  return writes;
}

TEST(Output, TheBreakAndTheFirstLinesAreOneWrite) {
  EXPECT_THAT(writes_on_new_line("first\nsecond\n"), ElementsAre("\nfirst\nsecond\n"));
}

TEST(Output, NoLinesGetNoBreak) { EXPECT_THAT(writes_on_new_line(""), IsEmpty()); }

TEST(Output, TheBreakCountsTowardsWhatAPipeKeepsIntact) {
  const std::string half = std::string((PIPE_BUF / 2) - 1, 'x') + '\n';
  EXPECT_THAT(writes_on_new_line(half + half + half), ElementsAre('\n' + half, half + half));
}

}  // namespace
}  // namespace ranktrace::common
