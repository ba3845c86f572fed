// The state of the test double of libcuda. One lock guards all of it, and every function here but
// `call` expects that lock to be held.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "machine.h"

namespace gpu {

// Runs on a stream's thread, with the lock held.
using Task = std::function<void(CUcontext)>;

// A place in a stream's queue.
struct Mark {
  CUstream stream = nullptr;
  uint64_t tasks = 0;
  bool reached() const;
};

inline std::atomic<cuuint64_t> capture_count = 0;

struct Capture {
  CUstream origin;
  CUstreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  cuuint64_t id = ++capture_count;
  std::vector<Task> tasks;
  bool open = true;
  bool invalidated = false;
};

}  // namespace gpu

// Handles are never freed, so that the use of a destroyed one can be told apart.
// NOLINTBEGIN(readability-identifier-naming): cuda.h names these types.
struct CUctx_st {
  CUdevice device = 0;
  bool active = false;
  // Changes with each reset. The handle does not, as with a real primary context.
  uint64_t id = 0;
  CUresult sticky_error = CUDA_SUCCESS;
  CUstream legacy_stream = nullptr;
  std::vector<CUstream> streams;
};

struct CUstream_st {
  CUcontext context;
  bool blocking;
  bool destroyed = false;
  bool has_thread = false;
  std::deque<gpu::Task> queue;
  uint64_t submitted = 0;
  uint64_t finished = 0;
  std::shared_ptr<gpu::Capture> capture;
};
// NOLINTEND(readability-identifier-naming)

namespace gpu {

// core.cpp

// Ends the API call in progress with an error.
struct Failure {
  CUresult code;
  const char* why;
};

inline void require(bool condition, CUresult code, const char* why) {
  if (!condition) throw Failure{code, why};  // NOLINT(misc-throw-by-value-catch-by-reference)
}

// The frame of an API function: locks, checks for cuInit, and logs a failure.
CUresult call(const char* function, const std::function<void()>& body);
std::mutex& lock();
void announce_change();
// Both sleep without the lock. The second is for what other processes change.
void wait_until(const std::function<bool()>& done);
void poll_until(const std::function<bool()>& done);
void count(const char* name);

// devices.cpp

int machine_index(CUdevice device);

// contexts.cpp

CUcontext current_context_or_null();
// Fails without a context, or with its sticky error.
CUcontext current_context();
void require_healthy(CUcontext context);
void raise_fault(CUcontext context, CUresult error, int xid);

// streams.cpp

// Resolves the special handles, and fails with the context's sticky error.
CUstream find_stream(CUstream handle);
CUstream new_stream(CUcontext context, bool blocking);
// Adds to the stream's queue, or to the graph that it is capturing.
void submit(CUstream stream, Task task);
Mark end_of(CUstream stream);
void synchronize(Mark mark);
void synchronize(CUcontext context);

// capture.cpp

// Fails the call, and spoils the capture.
void invalidate(Capture& capture, CUresult code, const char* why);
// For the calls that CUDA's documentation names "potentially unsafe".
void forbid_during_capture();
void forbid_if_capturing(CUstream stream);
// The capture of a blocking stream, which makes the context's legacy stream unusable.
Capture* capture_blocking(CUstream stream);

// kernels.cpp

// Takes a while first, so that the fault does not race with the calls just after the launch.
void run_faulty_kernel(CUcontext context, CUresult error, int xid);
// Under CUDA_LAUNCH_BLOCKING, waits for the launch and fails with its fault.
void finish_launch(CUstream stream);

// memory.cpp

// Tells apart allocations that had the same address. Zero for unknown memory.
uint64_t allocation_id(const void* pointer);
void free_memory_of(CUcontext context);

// nccl_kernel.cpp

bool is_nccl_kernel(const std::string& name);
Task nccl_kernel(void** arguments);

}  // namespace gpu
