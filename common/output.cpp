#include "common/output.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <csignal>

#include "common/files.h"
#include "common/text.h"
#include "common/timing.h"

namespace ranktrace::common {
namespace {

std::string_view next_piece(std::string_view lines) {
  if (lines.size() <= PIPE_BUF) return lines;
  const size_t last_break = lines.rfind('\n', PIPE_BUF - 1);
  return slice(lines, 0, last_break == std::string_view::npos ? PIPE_BUF : last_break + 1);
}

bool becomes_writable(int descriptor) {
  pollfd output{descriptor, POLLOUT, 0};
  int ready = 0;
  while ((ready = poll(&output, 1, timing::as_milliseconds(timing::kBlockedOutput))) < 0 &&
         errno == EINTR) {
  }
  return ready > 0;
}

}  // namespace

void write_lines(int descriptor, std::string_view lines) {
  const KeepErrno keep;
  sigset_t raised_by_write;
  sigset_t before;
  sigemptyset(&raised_by_write);
  sigaddset(&raised_by_write, SIGPIPE);
  sigaddset(&raised_by_write, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &raised_by_write, &before);
  while (!lines.empty() && becomes_writable(descriptor)) {
    const std::string_view piece = next_piece(lines);
    if (!write_all(descriptor, piece)) {
      const timespec at_once{};
      if (errno == EPIPE || errno == EFBIG) sigtimedwait(&raised_by_write, nullptr, &at_once);
      break;
    }
    lines.remove_prefix(piece.size());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void write_on_new_line(int descriptor, std::string_view lines) {
  const KeepErrno keep;
  struct stat status {};
  if (!lines.empty() && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
      status.st_size > 0) {
    const File log(Text<64>::of("/proc/self/fd/", descriptor).c_str(), O_RDONLY);
    char last = '\n';
    read_at(log.descriptor(), {&last, 1}, status.st_size - 1);
    if (last != '\n') write_lines(descriptor, "\n");
  }
  write_lines(descriptor, lines);
}

void wait_until_read(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || !S_ISFIFO(status.st_mode)) return;
  wait_until(timing::kOutputDrain, [&] {
    int unread = 0;
    return ioctl(descriptor, FIONREAD, &unread) != 0 || unread == 0;
  });
}

}  // namespace ranktrace::common
