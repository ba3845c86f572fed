#include "plugin/stacks/side_stack.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>

#include "plugin/stacks/guarded.h"
#include "plugin/stacks/side_stack_pool.h"

// Its frame tells an unwinder the way back to the caller's stack.
extern "C" void ranktrace_call_on_stack(void* state, void (*work)(void*), char* top);

namespace ranktrace::plugin {
namespace {

bool are_allowed = false;
thread_local bool is_on_side_stack = false;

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
  if (SideStack* stack = take_side_stack()) {
    is_on_side_stack = true;
    ranktrace_call_on_stack(state, work, stack->memory + kSideStackSize);
    is_on_side_stack = false;
    give_back(*stack);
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
