// When a rank is killed or a node is lost, a launcher on another host closes the job's log before
// the watchers have a verdict. So that launcher fetches the verdict itself, as it exits.
#pragma once

#include "plugin/session.h"

namespace ranktrace::plugin {

// Call at start-up. Does nothing but in mpirun and its kin.
void watch_if_launcher();

// Rank 0 shows such a launcher the job's folder in RANKTRACE_DIR. A signal handler may call it.
void show_folder_to_launcher(const Session& session);

}  // namespace ranktrace::plugin
