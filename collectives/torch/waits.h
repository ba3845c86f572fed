// Which operation a thread waits for, when it calls `wait` on one of gloo's Work objects.
#pragma once

#include <cstdint>

namespace ranktrace::collectives::torch {

void note_work(const void* work, uint64_t operation);

// This thread begins to wait for the operation, with no time limit of its own.
void note_wait_for(uint64_t operation);

}  // namespace ranktrace::collectives::torch
