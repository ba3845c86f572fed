#pragma once

#include <cstddef>
#include <functional>

namespace ranktrace::analysis {

// Called often, on the caller's thread. `total` is 0 while the files are still being found.
using Progress = std::function<void(size_t done, size_t total)>;

}  // namespace ranktrace::analysis
