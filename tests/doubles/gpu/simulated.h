// What the test double of libcuda exports beyond NVIDIA's API, for tests and for other doubles.
#pragma once

#include <cuda.h>

extern "C" {

// How often this process, its runtime and NCCL included, has done something: "contexts_created",
// "events_created", "events_destroyed", "event_records", "event_queries", "kernels_launched",
// "captures_invalidated" or "failed_calls".
long simulated_count(const char* name);

// NVML reports `xid`, and the device's context gets a sticky error: 700 for Xid 31, 710 for Xid 43,
// and 719 for any other.
void simulated_raise_xid(CUdevice device, int xid);

// A kernel to launch. It never runs: its name alone decides what a launch does.
CUfunction simulated_kernel(const char* name);

// Where the bytes are that a kernel finds at `pointer`. Null if the kernel would fault.
void* simulated_reach(const void* pointer, size_t size);
}
