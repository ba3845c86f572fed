// Removes what earlier jobs have left behind.
#pragma once

#include <cstdint>
#include <string>

namespace ranktrace::watcher {

// Removes this user's job folders beside `saved` that have not changed for `days` before it, by the
// file system's own clock. One that holds anything but our files stays, and with 0 days all do.
void remove_old_jobs(const std::string& saved, uint64_t days);

// A live folder whose watcher and ranks are gone may hold the only copy of a job's records. It goes
// after `days` too, and with 0 days it only gives back the room that it does not use.
void tidy_live_root(const std::string& live_root, uint64_t days);

}  // namespace ranktrace::watcher
