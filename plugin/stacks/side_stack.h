// The job may call a hook on a fiber, or in a signal handler, with a few KiB of stack. So whatever
// needs more than a few hundred bytes runs on a stack of ours. A signal handler may use it.
#pragma once

namespace ranktrace::plugin {

// A collector that stops threads by a signal would take our stack for the thread's. So signals are
// held back, except during work that may wait for seconds.
enum class Signals { held, open };

// Call at the end of start-up. Until then a sanitizer may set itself up in any call of libc, and it
// would take our stack for the thread's.
void allow_side_stacks();

void run_on_side_stack(void (*work)(void*), void* state, Signals signals);

// The work is left undone if there is no memory for one more stack.
template <typename Work>
void on_side_stack(Work work, Signals signals = Signals::held) {
  run_on_side_stack([](void* state) { (*static_cast<Work*>(state))(); }, &work, signals);
}

}  // namespace ranktrace::plugin
