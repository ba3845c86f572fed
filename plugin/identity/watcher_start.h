// Starts the watcher without the job noticing: no SIGCHLD, no child to wait for, no copied memory.
#pragma once

#include "common/text.h"

namespace ranktrace::plugin {

common::Path watcher_command();

// Silent if it fails: a rank that needs the watcher says that it is missing.
void start_watcher(const common::Path& folder);

}  // namespace ranktrace::plugin
