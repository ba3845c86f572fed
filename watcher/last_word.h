// ranktrace last-word: what a launcher on another host than rank 0 runs as it ends a failed job.
#pragma once

#include <string>

namespace ranktrace::watcher {

// Waits for the nodes to save their records in this folder, and prints the verdict, unless it has
// reached the log while that was still open.
void say_last_word(const std::string& job_folder);

}  // namespace ranktrace::watcher
