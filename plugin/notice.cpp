#include "plugin/notice.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "common/files.h"
#include "common/output.h"
#include "common/settings.h"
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

common::Text<2048> cannot_write(std::string_view consequence, std::string_view folder) {
  const char* reason = std::strerror(errno);
  auto line = common::Text<2048>::of("[ranktrace]: ", consequence, ": cannot write in ");
  common::append_escaped(line, common::slice(folder, 0, 400));
  line << " (" << reason << "); ";
  return line;
}

}  // namespace

void say_once(const Launch& launch, Topic topic, std::string_view lines) {
  if (!lines.empty() && is_first_to_claim(launch, topic)) common::write_lines(STDERR_FILENO, lines);
}

void say_tracing_is_off(const Launch& launch, std::string_view live_root) {
  say_once(launch, Topic::tracing_off,
           cannot_write("tracing is off", live_root)
               << "set " << common::setting::kLiveDir.name << " to a folder of yours with room\n");
}

void say_folder_is_ignored(const Launch& launch, std::string_view folder) {
  say_once(launch, Topic::folder,
           cannot_write("RANKTRACE_DIR is ignored", folder)
               << "a failed job's records go to " << common::kUsualRecordsFolder << '\n');
}

}  // namespace ranktrace::plugin
