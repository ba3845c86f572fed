// Removes what earlier jobs have left behind.
#pragma once

#include <cstdint>
#include <string>

namespace ranktrace::watcher {

// Removes this user's job folders beside `saved` that have not changed for `days` before it, by the
// file system's own clock. One that holds anything but our files stays, and with 0 days all do.
void remove_old_jobs(const std::string& saved, uint64_t days);

// Removes the live folders that are a day old, and whose watcher and ranks are gone.
void remove_abandoned_attempts(const std::string& live_root);

}  // namespace ranktrace::watcher
