#include "plugin/stacks/side_stack.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

#include "common/files.h"
#include "plugin/stacks/guarded.h"

// Its frame tells an unwinder the way back to the caller's stack.
extern "C" void ranktrace_call_on_stack(void* state, void (*work)(void*), char* top);

namespace ranktrace::plugin {
namespace {

// An exception's `what` may run torch's symbolizer. Untouched pages cost no memory.
constexpr size_t kSize = size_t{512} << 10;

struct SideStack {
  std::atomic<bool> is_taken;
  char* memory;
};

// The first needs no memory at a time when the job may have used all of it.
alignas(16) std::array<char, kSize> first_stack;
constinit std::array<SideStack, 1024> stacks{};
bool are_allowed = false;
thread_local bool is_on_side_stack = false;

char* memory_of(SideStack& stack) {
  if (&stack == stacks.data()) return first_stack.data();
  if (stack.memory != nullptr) return stack.memory;
  const common::KeepErrno keep;
  void* memory = mmap(nullptr, kSize, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  return stack.memory = memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

// The kernel's sets have one word, where libc's would take 256 bytes of the job's stack.
uint64_t change_mask(int how, uint64_t signals) {
  uint64_t before = 0;
  syscall(SYS_rt_sigprocmask, how, &signals, &before, sizeof signals);
  return before;
}

constexpr uint64_t bit_of(int signal) { return uint64_t{1} << (signal - 1); }

// Faults end the process if they are blocked, and libc needs the two after SIGSYS.
constexpr uint64_t kHeldSignals =
    ~(bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGSYS) | bit_of(SIGSYS + 1) | bit_of(SIGSYS + 2));

}  // namespace

void allow_side_stacks() { are_allowed = true; }

void run_on_side_stack(void (*work)(void*), void* state, Signals signals) {
  // Guarded reads run on stacks of ours, and may leave by a jump.
  if (!are_allowed || is_on_side_stack || recovery_point() != nullptr) return work(state);
  const uint64_t before = signals == Signals::held ? change_mask(SIG_BLOCK, kHeldSignals) : 0;
  for (SideStack& stack : stacks) {
    if (stack.is_taken.load() || stack.is_taken.exchange(true)) continue;
    if (char* memory = memory_of(stack)) {
      is_on_side_stack = true;
      ranktrace_call_on_stack(state, work, memory + kSize);
      is_on_side_stack = false;
    }
    stack.is_taken.store(false);
    break;
  }
  if (signals == Signals::held) change_mask(SIG_SETMASK, before);
}

}  // namespace ranktrace::plugin

asm(R"(
  .pushsection .text
  .globl ranktrace_call_on_stack
  .hidden ranktrace_call_on_stack
  .type ranktrace_call_on_stack, %function
  .p2align 4
ranktrace_call_on_stack:
  .cfi_startproc
)"
#if defined(__x86_64__)
    R"(
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
  ret
)"
#else
    R"(
  stp x29, x30, [sp, -16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov x29, sp
  .cfi_def_cfa_register x29
  mov sp, x2
  blr x1
  mov sp, x29
  ldp x29, x30, [sp], 16
  .cfi_def_cfa sp, 0
  .cfi_restore x29
  .cfi_restore x30
  ret
)"
#endif
    R"(
  .cfi_endproc
  .size ranktrace_call_on_stack, . - ranktrace_call_on_stack
  .popsection
)");
