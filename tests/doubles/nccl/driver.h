// Part of the NCCL test double: its use of the driver. The real library has cudart inside it and
// opens libcuda.so.1 itself, so a preload sees no runtime call from either.
#pragma once

#include <cuda.h>

#include <vector>

#include "api.h"

namespace nccl_double {

struct Gpu {
  int device = 0;
  CUcontext context = nullptr;
};

constexpr int kCurrentDevice = -1;

ncclResult_t open_gpu(int device, Gpu& gpu);
bool is_capturing(const Gpu& gpu, cudaStream_t stream);
ncclResult_t create_event(const Gpu& gpu, CUevent& event);
// Also during another thread's capture. A sticky error ends the wait.
void wait_for_event(const Gpu& gpu, CUevent event);

// One kernel that has a place in all the streams. It runs after the kernel that `order` was last
// given to, whatever that one's streams were.
ncclResult_t launch_kernel(const Gpu& gpu, const std::vector<cudaStream_t>& streams, CUevent order,
                           CUhostFn kernel, void* data);
ncclResult_t copy(const Gpu& gpu, void* to, const void* from, size_t size, cudaStream_t stream);

ncclResult_t allocate(void** pointer, size_t size);
ncclResult_t deallocate(void* pointer);

// For a kernel. Null where it would fault.
char* reach(const void* pointer, size_t size);
void raise_page_fault(const Gpu& gpu);

}  // namespace nccl_double
