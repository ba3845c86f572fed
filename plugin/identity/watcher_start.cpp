#include "plugin/identity/watcher_start.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>

#include "common/ownership.h"
#include "common/settings.h"
#include "plugin/identity/installed_path.h"
#include "plugin/identity/process_facts.h"
#include "record/live/live_folder.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

// ThreadSanitizer takes every call of clone for a fork, and would reset itself in the rank's
// memory.
extern "C" int clone_unseen(int (*main)(void*), void* stack_top, int flags, void* argument,
                            ...) asm("__clone");

namespace ranktrace::plugin {
namespace {

using common::Path;

constexpr size_t kStackSize = size_t{64} << 10;

struct Plan {
  const char* command;
  const char* folder;
  char** environment;
  int bell;
  char* stack_top;
  bool parent_stays;
  std::atomic<bool> has_started = false;
};

// Runs in the rank's memory with every signal blocked. The watcher closes what else it inherits.
int run_watcher(void* argument) {
  const auto& plan = *static_cast<const Plan*>(argument);
  setsid();
  dup2(plan.bell, record::kBellDescriptor);
  fcntl(record::kBellDescriptor, F_SETFD, 0);
  const std::array<const char*, 4> arguments{"ranktrace", "watch", plan.folder, nullptr};
  execve(plan.command, const_cast<char* const*>(arguments.data()), plan.environment);
  return 127;
}

// An exec would make the watcher signal its parent when it ends, so its parent is this go-between.
int run_go_between(void* argument) {
  auto& plan = *static_cast<Plan*>(argument);
  const bool stays = plan.parent_stays;
  const pid_t watcher = clone_unseen(run_watcher, plan.stack_top, CLONE_VM | CLONE_VFORK, argument);
  plan.has_started.store(true);
  if (stays && watcher > 0) syscall(SYS_wait4, watcher, nullptr, __WALL, nullptr);
  return 0;
}

// The watcher is then an orphan, and goes to the nearest process that adopts those.
void start_as_orphan(Plan& plan, char* stack_top) {
  int adopts_orphans = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &adopts_orphans);
  if (adopts_orphans != 0) prctl(PR_SET_CHILD_SUBREAPER, 0);
  const pid_t child = clone_unseen(run_go_between, stack_top, CLONE_VM | CLONE_VFORK, &plan);
  if (child > 0) waitpid(child, nullptr, __WALL);
  if (adopts_orphans != 0) prctl(PR_SET_CHILD_SUBREAPER, 1);
}

// A container's first process adopts every orphan. So the go-between stays, which no plain `wait`
// sees. It holds nothing of its own, and ends with the container.
void start_under_go_between(Plan& plan, char* stack_top) {
  if (clone_unseen(run_go_between, stack_top, CLONE_VM | CLONE_FILES | CLONE_FS, &plan) > 0)
    common::wait_until(timing::kDay, [&] { return plan.has_started.load(); });
}

void unmap_stacks(void* memory, size_t size) {
#ifdef __SANITIZE_ADDRESS__
  // The frames that ended in an exec have left their red zones, which would outlast the mapping.
  __asan_unpoison_memory_region(memory, size);
#endif
  munmap(memory, size);
}

}  // namespace

Path watcher_command() {
  const std::string_view chosen = common::text_of(common::setting::kWatcher);
  return chosen.empty() ? installed_path("../bin/ranktrace") : absolute_path(chosen);
}

void start_watcher(const Path& folder) {
  const Path bell_path = record::bell_path(folder);
  mkfifo(bell_path.c_str(), 0600);
  const common::File bell = common::open_own(bell_path.c_str(), O_RDWR);
  size_t variables = 0;
  while (environ != nullptr && environ[variables] != nullptr) ++variables;
  const size_t size = 2 * kStackSize + (variables + 1) * sizeof(char*);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;

  char* stacks = static_cast<char*>(memory);
  auto** environment = reinterpret_cast<char**>(stacks + 2 * kStackSize);
  std::copy_if(environ, environ + variables, environment,
               [](std::string_view entry) { return !entry.starts_with("LD_PRELOAD="); });
  const Path command = watcher_command();
  Plan plan{command.c_str(),   folder.c_str(),      environment,
            bell.descriptor(), stacks + kStackSize, getpid() == 1};

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (bell)
    (plan.parent_stays ? start_under_go_between : start_as_orphan)(plan, stacks + 2 * kStackSize);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!plan.parent_stays) unmap_stacks(memory, size);
}

}  // namespace ranktrace::plugin
