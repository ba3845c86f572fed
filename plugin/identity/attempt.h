// Joining the other ranks of this node in their live folder. A signal handler may call these.
#pragma once

#include "plugin/session.h"

namespace ranktrace::plugin {

// Creates the rank's record, and the folder and the watcher if it is first. Says so if it cannot.
bool join_attempt(Session& session, const Launch& launch);

// The nearest ancestor that has a live record, or 0.
pid_t ancestor_rank();

// Creates a worker's record beside that of the rank with this pid.
bool join_as_worker(Session& session, pid_t rank_pid);

}  // namespace ranktrace::plugin
