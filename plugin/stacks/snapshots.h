// What the monitor thread does for the watcher: it copies stacks, and ends a job that hangs.
#pragma once

#include <ucontext.h>

#include "plugin/session.h"

namespace ranktrace::plugin {

// The thread that makes the rank's operations is looked at beside the main one.
void note_operating_thread();

// True while samples are still to be taken.
bool serve_watcher(Session& session);

// In a forked DataLoader worker, into its rank's record.
void snapshot_worker(Session& rank);

// From the handler of a request to stop: the last chance to see where a running thread is.
void snapshot_at_stop(const ucontext_t& context);

}  // namespace ranktrace::plugin
