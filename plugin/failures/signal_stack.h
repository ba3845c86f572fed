// A second stack for each thread, on which a stack overflow can still be reported.
#pragma once

#include <csignal>
#include <cstddef>

namespace ranktrace::plugin {

inline constexpr size_t kSignalStackSize = size_t{256} << 10;

// For the calling thread, unless it has one. Threads that start later get theirs by themselves,
// up to 1,024 at a time, or 16 under a limit on memory.
void add_signal_stack();

// Whether a signal's context names that stack, and not one of the job's.
bool is_own_signal_stack(const stack_t& stack);

// The kernel's sigaltstack. The job's calls never show our stack, so that it brings its own as
// ever.
int change_signal_stack(const stack_t* stack, stack_t* previous);

}  // namespace ranktrace::plugin
