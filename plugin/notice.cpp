#include "plugin/notice.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "common/files.h"
#include "common/output.h"
#include "common/text.h"

namespace ranktrace::plugin {
namespace {

// An abstract socket name is a lock that needs no disk. Nothing listens on it, and it ends with the
// process.
bool is_first_to_claim(const Launch& launch, Topic topic) {
  const auto name = common::Text<96>::of(
      "ranktrace-", geteuid(), '-', common::Hex{launch.attempt_key}, '-', static_cast<int>(topic));
  sockaddr_un address{AF_UNIX, {}};
  std::memcpy(&address.sun_path[1], name.c_str(), name.view().size());
  common::File claim(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (bind(claim.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return errno != EADDRINUSE;
  }
  claim.release();
  return true;
}

}  // namespace

void say_once(const Launch& launch, Topic topic, std::string_view lines) {
  if (!lines.empty() && is_first_to_claim(launch, topic)) common::write_lines(STDERR_FILENO, lines);
}

void say_tracing_is_off(const Launch& launch, std::string_view folder, const char* setting) {
  const char* reason = std::strerror(errno);
  auto line = common::Text<2048>::of("[ranktrace]: tracing is off: cannot write in ");
  common::append_escaped(line, common::slice(folder, 0, 400));
  line << " (" << reason << "); set " << setting << " to a folder of yours with room\n";
  say_once(launch, Topic::tracing_off, line);
}

}  // namespace ranktrace::plugin
