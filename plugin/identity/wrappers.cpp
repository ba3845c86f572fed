#include "plugin/identity/wrappers.h"

#include <csignal>

#include "common/process.h"
#include "plugin/identity/process_facts.h"
#include "plugin/session.h"
#include "record/live/live_folder.h"

namespace ranktrace::plugin {
namespace {

common::Path own_mark() {
  const auto status = common::process_status(getpid());
  return record::wrapper_mark(process_facts().live_root, getpid(),
                              status ? status->start_ticks : 0);
}

// Only a process in which the plugin watches for a failure needs a mark, and would remove it.
bool is_watched(const common::ProcessStatus& status) {
  constexpr uint64_t kSeldomCaught = uint64_t{1} << (SIGTRAP - 1) | uint64_t{1} << (SIGSYS - 1);
  return (status.caught_signals & kSeldomCaught) == kSeldomCaught;
}

}  // namespace

void tell_wrappers(const Launch& launch) {
  const common::Path& root = process_facts().live_root;
  for (pid_t pid = getppid(); pid > 1 && pid != launch.launcher_pid;) {
    const auto status = common::process_status(pid);
    if (!status) return;
    const record::LiveHeader header(record::pid_link(root, pid));
    if (header && header->identity.start_ticks == status->start_ticks) {
      // It has a record for having imported torch.
      if (header->operation_count != 0 || header->end.how != record::Ending::none) return;
      header->end.time = common::now();
      record::shared(header->end.how).store(record::Ending::exec);
    } else if (status->parent == launch.launcher_pid && is_watched(*status)) {
      const common::File mark(record::wrapper_mark(root, pid, status->start_ticks).c_str(),
                              O_WRONLY | O_CREAT);
    }
    pid = status->parent;
  }
}

bool is_wrapper() {
  const Session* session = current_session();
  return session != nullptr ? session->header().end.how == record::Ending::exec
                            : access(own_mark().c_str(), F_OK) == 0;
}

void forget_being_wrapper() { unlink(own_mark().c_str()); }

}  // namespace ranktrace::plugin
