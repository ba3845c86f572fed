// Records a fatal signal. Nothing is unwound here: the watcher does that from a copy of the stack.
#pragma once

#include <sys/types.h>
#include <ucontext.h>

#include <cstdint>

namespace ranktrace::plugin {

struct Fault {
  const Fault* self = nullptr;  // Tells a live Fault from what is left of one on the stack.
  int signal = 0;
  int code = 0;
  pid_t sender = 0;
  uint64_t address = 0;
  const ucontext_t* context = nullptr;
  bool is_on_second_stack = false;
};

// Only the first crash of a process is reported; other threads wait for it.
void report_crash(const Fault& fault);

}  // namespace ranktrace::plugin
