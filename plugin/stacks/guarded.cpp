#include "plugin/stacks/guarded.h"

#include <pthread.h>
#include <unistd.h>

#include <csignal>

#include "plugin/identity/process_facts.h"
#include "plugin/stacks/stacks.h"

extern "C" const char* const kMainStackEnd asm("__libc_stack_end");

namespace ranktrace::plugin {
namespace {

constexpr size_t kPage = 4096;

thread_local sigjmp_buf* recovery = nullptr;

// A stack has red zones, and its thread may be running: a sanitizer would object to either.
__attribute__((no_sanitize("address", "thread", "undefined"))) char peek(uint64_t address) {
  return *reinterpret_cast<const volatile char*>(address);
}

bool is_readable(uint64_t address) {
  return survive([&] { peek(address); });
}

}  // namespace

sigjmp_buf*& recovery_point() { return recovery; }

void recover_from_own_fault(const ucontext_t& context) {
  if (recovery == nullptr) return;
  if (!is_own_process()) _exit(1);  // The child that unwinds for a raw report.
  pthread_sigmask(SIG_SETMASK, &context.uc_sigmask, nullptr);
  siglongjmp(*recovery, 1);
}

uint64_t top_of_main_stack() { return reinterpret_cast<uintptr_t>(kMainStackEnd); }

uint64_t top_of_own_stack() { return gettid() == getpid() ? top_of_main_stack() : pthread_self(); }

AddressRange readable_stack(uint64_t stack_pointer, uint64_t top, size_t limit) {
  const auto next_page = [](uint64_t address) { return (address / kPage + 1) * kPage; };
  // In an epilogue, the unwind tables still point at registers that have been popped.
  constexpr uint64_t kRedZone = 128;
  uint64_t start = stack_pointer - std::min(stack_pointer, kRedZone);
  const uint64_t last = top > stack_pointer ? std::min(top, start + limit) : start + limit;
  while (start < last && !is_readable(start)) start = next_page(start);  // After an overflow.
  uint64_t end = start;
  while (end < last && is_readable(end)) end = next_page(end);
  return {std::min(start, last), std::min(end, last)};
}

void copy_stack(AddressRange stack, char* to) {
  for (uint64_t address = stack.start; address < stack.end; ++address) *to++ = peek(address);
}

uint32_t intern_all_modules(Session& session, std::span<Ref> modules, Priority priority) {
  uint32_t count = 0;
  UnlockedModuleList list;
  bool more = true;
  for (size_t step = 0; more && step < modules.size(); ++step) {
    survive([&] {
      const auto module = list.next();
      more = module.has_value();
      if (more) modules[count++] = intern_module(session, *module, priority);
    });
  }
  return count;
}

}  // namespace ranktrace::plugin
