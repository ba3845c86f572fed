#pragma once

#include <string>

namespace ranktrace::watcher {

// Watches the attempt in this live folder, and returns when its last rank has ended.
void watch(const std::string& folder);

}  // namespace ranktrace::watcher
