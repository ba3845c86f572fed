// Reading memory that may be gone: after a crash, or while another thread runs on.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <csetjmp>
#include <span>

#include "plugin/binding/lookup.h"
#include "plugin/session.h"

namespace ranktrace::plugin {

// Where the thread goes on after a fault; null outside `survive`.
sigjmp_buf*& recovery_point();

// False if `read` faulted. It may hold no lock, and SIGSEGV and SIGBUS must not be blocked. Without
// a fault, this makes no system call.
template <typename Read>
bool survive(Read read) {
  sigjmp_buf here;
  sigjmp_buf* const outer = recovery_point();
  if (sigsetjmp(here, 0) != 0) {
    recovery_point() = outer;
    return false;
  }
  recovery_point() = &here;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  read();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  recovery_point() = outer;
  return true;
}

// Does not return if the plugin itself faulted within `survive`.
void recover_from_own_fault(const ucontext_t& context);

// Above the main stack lies the environment, and above a thread's lies its descriptor and then
// unrelated memory. Neither belongs in a record.
uint64_t top_of_main_stack();
uint64_t top_of_own_stack();

AddressRange readable_stack(uint64_t stack_pointer, uint64_t top, size_t limit);
void copy_stack(AddressRange stack, char* to);

// Without the loader's lock. Returns how many there are, up to the size of `modules`.
uint32_t intern_all_modules(Session& session, std::span<Ref> modules, Priority priority);

}  // namespace ranktrace::plugin
