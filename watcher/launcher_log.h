// Gets the watcher's stderr to where the user is looking.
#pragma once

#include <sys/types.h>

#include "record/format.h"

namespace ranktrace::watcher {

// The process that the user started: MPICH runs a proxy between it and the ranks.
pid_t outer_launcher(const record::format::Identity& identity);

// A rank's stderr is often a pipe that its launcher reads, and closes when the rank dies. This
// replaces ours by the launcher's own. True if that is a file in which the launcher keeps its own
// position, so that it would write over our lines until it has exited.
bool adopt_launcher_stderr(const record::format::Identity& identity);

}  // namespace ranktrace::watcher
