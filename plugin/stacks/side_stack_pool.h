// The memory of the side stacks, which threads take in turns. A signal handler may use it.
#pragma once

#include <atomic>
#include <cstddef>

namespace ranktrace::plugin {

// An exception's `what` may run torch's symbolizer. Untouched pages cost no memory.
inline constexpr size_t kSideStackSize = size_t{512} << 10;

struct SideStack {
  std::atomic<bool> is_taken;
  char* memory;
};

// Null if all are taken, or if there is no memory for one more.
SideStack* take_side_stack();

void give_back(SideStack& stack);

}  // namespace ranktrace::plugin
