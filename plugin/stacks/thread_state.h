// Where another thread of this process is, without ptrace.
#pragma once

#include <sys/types.h>
#include <ucontext.h>

#include <optional>

#include "record/format.h"

namespace ranktrace::plugin {

// For a thread that sleeps in the kernel, which gives only its stack pointer and program counter.
// The thread notices nothing.
std::optional<record::format::MachineState> state_of_blocked(pid_t thread);

// Holds a thread in a signal handler for as long as this lives. A signal would cut a sleep short,
// so only a thread that has not slept for a while is sent one.
class StoppedThread {
 public:
  explicit StoppedThread(pid_t thread);
  StoppedThread(const StoppedThread&) = delete;
  StoppedThread& operator=(const StoppedThread&) = delete;
  ~StoppedThread();

  // Null if the thread was left alone.
  [[nodiscard]] const ucontext_t* context() const { return context_; }

 private:
  const ucontext_t* context_ = nullptr;
  bool has_handler_ = false;
};

}  // namespace ranktrace::plugin
