// Finds the folder that this attempt shares with the job's other nodes. A signal handler may call
// it.
#pragma once

#include "plugin/session.h"

namespace ranktrace::plugin {

// Does nothing without RANKTRACE_DIR, for a job on one node, or if the folder cannot be made.
void join_meeting(Session& session);

}  // namespace ranktrace::plugin
