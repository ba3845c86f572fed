// Raw return addresses of the calling thread, innermost first.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstdint>
#include <span>

namespace ranktrace::plugin {

struct NativeFrames {
  std::array<void*, 128> addresses;
  size_t count = 0;

  [[nodiscard]] std::span<void* const> span() const { return {addresses.data(), count}; }
};

// A running thread is unwound by libgcc, which allocates nothing and remembers nothing of a library
// that may be unloaded. libunwind, for a signal's context, is loaded locally: in the global scope
// it would take over C++ exception handling.
void load_unwinders();

// Never call this in a signal handler: the unwinder takes the loader's lock.
void capture_native(NativeFrames& frames);

struct ReturnSlot {
  void* address;
  void* const* slot;  // Where the address lies on the stack; null if it was not found.
};

// Slower, but also finds where each return address is kept. Starts at `first`.
size_t capture_return_slots(const void* first, std::span<ReturnSlot> slots);

// Unwinds from a signal's context in a short-lived copy of the process, where a deadlock or a
// second fault harms nobody. The first address is that of the faulting instruction.
void capture_native_in_child(const ucontext_t& context, NativeFrames& frames);

}  // namespace ranktrace::plugin
