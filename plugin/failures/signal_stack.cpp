#include "plugin/failures/signal_stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/files.h"
#include "plugin/binding/lookup.h"

namespace ranktrace::plugin {
namespace {

using ThreadMain = void* (*)(void*);

struct ThreadStart {
  ThreadMain main;
  void* argument;
};

constinit Real<int(pthread_t*, const pthread_attr_t*, ThreadMain, void*)> real_pthread_create(
    "pthread_create");
pthread_key_t cleanup_key;
std::atomic<bool> has_cleanup_key = false;
std::atomic<int> stack_count = 0;
thread_local void* own_stack = nullptr;

constexpr stack_t kNoStack{nullptr, SS_DISABLE, 0};

// Each stack takes address space and two mappings, of which a job's threads may need all.
int most_stacks() {
  const auto is_limited = [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
  };
  return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA) ? 16 : 1024;
}

void unmap_stack(void* memory) {
  munmap(memory, kSignalStackSize);
  --stack_count;
}

// Untouched pages cost no memory. The lowest one is a guard.
char* map_stack() {
  const common::KeepErrno keep;
  if (stack_count.load() >= most_stacks()) return nullptr;
  void* memory = mmap(nullptr, kSignalStackSize, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  ++stack_count;
  mprotect(memory, 1, PROT_NONE);
  return static_cast<char*>(memory);
}

void free_stack(void* memory) {
  stack_t current{};
  if (change_signal_stack(nullptr, &current) != 0) return;
  if (current.ss_sp == memory && change_signal_stack(&kNoStack, nullptr) != 0) return;
  own_stack = nullptr;
  unmap_stack(memory);
}

void stand_in_for_missing_stack() {
  const common::KeepErrno keep;
  stack_t current{};
  const stack_t ours{own_stack, 0, kSignalStackSize};
  if (change_signal_stack(nullptr, &current) == 0 && (current.ss_flags & SS_DISABLE) != 0)
    change_signal_stack(&ours, nullptr);
}

void use_stack(char* memory) {
  own_stack = memory;
  pthread_setspecific(cleanup_key, memory);
  stand_in_for_missing_stack();
}

ThreadStart& start_in(char* memory) {
  return *(reinterpret_cast<ThreadStart*>(memory + kSignalStackSize) - 1);
}

void* run_thread(void* memory) {
  const ThreadStart start = start_in(static_cast<char*>(memory));
  use_stack(static_cast<char*>(memory));
  return start.main(start.argument);
}

}  // namespace

void add_signal_stack() {
  if (own_stack != nullptr) return;
  if (!has_cleanup_key.load()) has_cleanup_key = pthread_key_create(&cleanup_key, free_stack) == 0;
  if (char* memory = has_cleanup_key.load() ? map_stack() : nullptr) use_stack(memory);
}

bool is_own_signal_stack(const stack_t& stack) {
  return own_stack != nullptr && stack.ss_sp == own_stack;
}

int change_signal_stack(const stack_t* stack, stack_t* previous) {
  return static_cast<int>(syscall(SYS_sigaltstack, stack, previous));
}

RANKTRACE_HOOK int hook_sigaltstack(const stack_t* stack, stack_t* previous) asm("sigaltstack");
RANKTRACE_HOOK int hook_pthread_create(pthread_t*, const pthread_attr_t*, ThreadMain,
                                       void*) asm("pthread_create");

int hook_sigaltstack(const stack_t* stack, stack_t* previous) {
  const int result = change_signal_stack(stack, previous);
  if (result != 0 || own_stack == nullptr) return result;
  if (previous != nullptr && is_own_signal_stack(*previous)) *previous = kNoStack;
  if (stack != nullptr) stand_in_for_missing_stack();
  return 0;
}

int hook_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, ThreadMain main,
                        void* argument) {
  char* memory = has_cleanup_key.load() ? map_stack() : nullptr;
  if (memory == nullptr) return real_pthread_create(thread, attributes, main, argument);
  start_in(memory) = {main, argument};
  if (real_pthread_create(thread, attributes, run_thread, memory) == 0) return 0;
  unmap_stack(memory);
  return real_pthread_create(thread, attributes, main, argument);
}

}  // namespace ranktrace::plugin
