#include "plugin/stacks/side_stack_pool.h"

#include <sys/mman.h>

#include <array>

#include "common/files.h"

namespace ranktrace::plugin {
namespace {

// The first needs no memory at a time when the job may have used all of it.
alignas(16) std::array<char, kSideStackSize> first_stack;
constinit std::array<SideStack, 1024> stacks{};

char* new_memory_for(const SideStack& stack) {
  if (&stack == stacks.data()) return first_stack.data();
  const common::KeepErrno keep;
  void* memory = mmap(nullptr, kSideStackSize, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

}  // namespace

SideStack* take_side_stack() {
  for (SideStack& stack : stacks) {
    if (stack.is_taken.load() || stack.is_taken.exchange(true)) continue;
    if (stack.memory == nullptr) stack.memory = new_memory_for(stack);
    if (stack.memory != nullptr) return &stack;
    give_back(stack);
    break;
  }
  return nullptr;
}

void give_back(SideStack& stack) { stack.is_taken.store(false); }

}  // namespace ranktrace::plugin
