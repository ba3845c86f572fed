// The driver that the job has loaded. Its calls leave the CUDA runtime's last error alone.
#pragma once

#include "cuda/abi.h"

namespace ranktrace::cuda {

struct Driver {
#define RANKTRACE_MEMBER(member, symbol, parameters) int(*member) parameters;
  RANKTRACE_DRIVER_FUNCTIONS(RANKTRACE_MEMBER, RANKTRACE_MEMBER)
#undef RANKTRACE_MEMBER
};

// Null until the job has loaded it.
const Driver* driver();

// Null if the thread has none. No context is ever created.
Context current_context();

// Whether the host can read the address without a fault, and without moving managed memory.
bool is_in_host_memory(const void* address);

enum class Reach { whole, start_only, nothing, unknown };

// How much of the range the driver knows as memory that a GPU can use.
Reach reach_of(const void* address, uint64_t bytes);

}  // namespace ranktrace::cuda
