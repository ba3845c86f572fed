#include "common/output.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <csignal>

#include "common/files.h"
#include "common/text.h"
#include "common/timing.h"

namespace ranktrace::common {
namespace {

std::string_view next_piece(std::string_view lines, size_t room) {
  if (lines.size() <= room) return lines;
  const size_t last_break = lines.rfind('\n', room - 1);
  return slice(lines, 0, last_break == std::string_view::npos ? room : last_break + 1);
}

// One system call, so that no other writer gets between the two.
bool write_piece(int descriptor, bool after_break, std::string_view piece) {
  if (!after_break) return write_all(descriptor, piece);
  char line_break = '\n';
  const std::array<iovec, 2> parts{
      {{&line_break, 1}, {const_cast<char*>(piece.data()), piece.size()}}};
  const ssize_t written = TEMP_FAILURE_RETRY(writev(descriptor, parts.data(), parts.size()));
  return written > 0 && write_all(descriptor, slice(piece, static_cast<size_t>(written) - 1));
}

bool becomes_writable(int descriptor) {
  pollfd output{descriptor, POLLOUT, 0};
  return TEMP_FAILURE_RETRY(poll(&output, 1, timing::as_milliseconds(timing::kBlockedOutput))) > 0;
}

void write_pieces(int descriptor, bool after_break, std::string_view lines) {
  const KeepErrno keep;
  sigset_t raised_by_write;
  sigset_t before;
  sigemptyset(&raised_by_write);
  sigaddset(&raised_by_write, SIGPIPE);
  sigaddset(&raised_by_write, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &raised_by_write, &before);
  while (!lines.empty() && becomes_writable(descriptor)) {
    const std::string_view piece = next_piece(lines, after_break ? PIPE_BUF - 1 : PIPE_BUF);
    if (!write_piece(descriptor, after_break, piece)) {
      const timespec at_once{};
      if (errno == EPIPE || errno == EFBIG) sigtimedwait(&raised_by_write, nullptr, &at_once);
      break;
    }
    lines.remove_prefix(piece.size());
    after_break = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

void write_lines(int descriptor, std::string_view lines) { write_pieces(descriptor, false, lines); }

void write_on_new_line(int descriptor, std::string_view lines) {
  write_pieces(descriptor, true, lines);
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
