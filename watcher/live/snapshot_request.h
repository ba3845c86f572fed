// Asks live ranks for snapshots of their stacks.
#pragma once

#include <span>

#include "analysis/model/job.h"

namespace ranktrace::watcher {

// Waits briefly for the answers. With `may_signal`, a native thread that never sleeps is stopped
// for a moment. False if none of the ranks could be asked.
bool request_snapshots(std::span<const analysis::Record* const> ranks, bool may_signal);

}  // namespace ranktrace::watcher
