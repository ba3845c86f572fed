// The state of the test double of libcuda. One lock guards all of it, and every function here but
// `call` expects that lock to be held.
#pragma once

#include <cuda.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "machine.h"

namespace gpu {

// Runs on a stream's thread, with the lock held. An empty one only keeps its place in the queue.
using Task = std::function<void(CUcontext)>;

// Queues the work of one call on a stream: at once, or at each launch of the graph that holds it.
using Step = std::function<void(CUstream)>;

// For each stream of a capture, how many of its steps come before a place in the graph.
using Ancestry = std::map<CUstream, size_t>;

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
  CUgraph graph = nullptr;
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
  std::condition_variable_any has_news;
  std::deque<gpu::Task> queue;
  uint64_t submitted = 0;
  uint64_t finished = 0;
  std::shared_ptr<gpu::Capture> capture;
  gpu::Ancestry ancestry;
};

struct CUgraph_st {
  std::vector<gpu::Step> steps;
  std::vector<std::shared_ptr<void>> user_objects;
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
// These wait without the lock. The second is for what other processes change, and the third for a
// thread of the job, which spins under SIMULATED_GPU_SPIN=1.
void wait_until(const std::function<bool()>& done);
void poll_until(const std::function<bool()>& done);
void hold_host_until(const std::function<bool()>& done);
void run_unlocked(const std::function<void()>& body);
void count(const char* name);

// devices.cpp

int machine_index(CUdevice device);

// contexts.cpp

CUcontext current_context_or_null();
// Fails without a context, or with its sticky error.
CUcontext current_context();
void require_healthy(CUcontext context);
// NVML reports the Xid, and the context gets the sticky error that goes with it.
void raise_fault(CUcontext context, int xid);

// streams.cpp

// Resolves the special handles, and fails with the context's sticky error.
CUstream find_stream(CUstream handle);
CUstream new_stream(CUcontext context, bool blocking);
void destroy_stream(CUstream stream);
// For a step. It never waits.
void enqueue(CUstream stream, Task task);
// Both add to the graph that the stream is capturing, or else to its queue, once that has room.
void submit_step(CUstream stream, Step step);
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
void run_faulty_kernel(CUcontext context, int xid);
// Under CUDA_LAUNCH_BLOCKING, waits for the launch and fails with its fault.
void finish_launch(CUstream stream);

// memory.cpp

// A device address is a host address with this bit set, so the host faults if it reads one.
constexpr uintptr_t kDeviceBit = uintptr_t{1} << 52;

template <typename Value>
Value* on_host(Value* pointer) {
  return reinterpret_cast<Value*>(reinterpret_cast<uintptr_t>(pointer) & ~kDeviceBit);
}

// Tells apart allocations that had the same address. Zero for unknown memory.
uint64_t allocation_id(const void* pointer);
void free_memory_of(CUcontext context);

// nccl_kernel.cpp

bool is_nccl_kernel(const std::string& name);
Task nccl_kernel(void** arguments);

}  // namespace gpu
