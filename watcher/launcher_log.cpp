#include "watcher/launcher_log.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/files.h"
#include "common/process.h"

namespace ranktrace::watcher {

pid_t outer_launcher(const record::format::Identity& identity) {
  const auto launcher = common::process_status(identity.launcher_pid);
  if (!launcher || !launcher->name.view().starts_with("hydra_pmi_proxy"))
    return identity.launcher_pid;
  const auto parent = common::process_status(launcher->parent);
  return parent && parent->name.view().starts_with("mpi") ? launcher->parent
                                                          : identity.launcher_pid;
}

bool adopt_launcher_stderr(const record::format::Identity& identity) {
  if (identity.launcher == record::Launcher::unknown) return false;
  const pid_t launcher = outer_launcher(identity);
  const std::string path = fmt::format("/proc/{}/fd/2", launcher);
  struct stat theirs {};
  struct stat ours {};
  if (stat(path.c_str(), &theirs) != 0) return false;
  // A launcher's daemon on another node may have no log but that of its ranks.
  if (stat("/dev/null", &ours) == 0 && S_ISCHR(theirs.st_mode) && theirs.st_rdev == ours.st_rdev)
    return false;
  if (fstat(STDERR_FILENO, &ours) == 0 && ours.st_dev == theirs.st_dev &&
      ours.st_ino == theirs.st_ino)
    return false;

  // Sharing the descriptor needs the right to trace the launcher; opening the file anew does not.
  const common::File process(static_cast<int>(syscall(SYS_pidfd_open, launcher, 0)));
  common::File log(
      static_cast<int>(syscall(SYS_pidfd_getfd, process.descriptor(), STDERR_FILENO, 0)));
  const bool is_shared = static_cast<bool>(log);
  if (!is_shared) log = common::File(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);
  if (log) dup2(log.descriptor(), STDERR_FILENO);
  return log && !is_shared && S_ISREG(theirs.st_mode);
}

}  // namespace ranktrace::watcher
