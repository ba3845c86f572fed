// Test double of libcuda: the lock, the frame of every call, the error log and the counters.
#include "core.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <map>

#include "errors.h"
#include "simulated.h"

// NOLINTNEXTLINE(readability-identifier-naming): cuda.h names this type.
struct CUlogsCallbackEntry_st {
  CUlogsCallback function;
  void* data;
};

namespace gpu {
namespace {

// Never destroyed: stream threads and their callers go on while the process exits.
auto& changed = *new std::condition_variable_any;
auto& listeners = *new std::list<CUlogsCallbackEntry_st>;
auto& counters = *new std::map<std::string, long>{
    {"contexts_created", 0}, {"events_created", 0},      {"events_destroyed", 0},
    {"event_records", 0},    {"event_queries", 0},       {"kernels_launched", 0},
    {"failed_calls", 0},     {"captures_invalidated", 0}};
std::atomic<bool> initialized = false;
std::atomic<uint64_t> changes = 0;

// As a real driver does: a line with the reason, and one with the outcome.
void log_failure(const char* function, const Failure& failure) {
  std::unique_lock held(lock());
  count("failed_calls");
  const auto targets = listeners;
  held.unlock();
  const char* name = "";
  cuGetErrorName(failure.code, &name);
  for (std::string line : {std::string(failure.why), "Returning " + std::to_string(failure.code) +
                                                         " (" + name + ") from " + function}) {
    for (const auto& target : targets)
      target.function(target.data, CU_LOG_LEVEL_ERROR, line.data(), line.size());
  }
}

}  // namespace

std::mutex& lock() {
  static std::mutex mutex;
  return mutex;
}

CUresult call(const char* function, const std::function<void()>& body) {
  try {
    const std::lock_guard held(lock());
    require(initialized, CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    body();
    return CUDA_SUCCESS;
  } catch (const Failure& failure) {
    if (failure.code != CUDA_ERROR_NOT_READY) log_failure(function, failure);
    return failure.code;
  }
}

void announce_change() {
  ++changes;
  changed.notify_all();
}

void wait_until(const std::function<bool()>& done) { changed.wait(lock(), done); }

void poll_until(const std::function<bool()>& done) {
  using std::chrono::microseconds;
  for (microseconds pause(50); !done(); pause = std::min(2 * pause, microseconds(5000))) {
    changed.wait_for(lock(), pause);
  }
}

void hold_host_until(const std::function<bool()>& done) {
  static const bool spins = is_switched_on("SIMULATED_GPU_SPIN");
  if (!spins) return wait_until(done);
  while (!done()) {
    // Yielding lets more ranks spin than the machine has cores.
    run_unlocked([seen = changes.load()] {
      while (changes == seen) sched_yield();
    });
  }
}

void run_unlocked(const std::function<void()>& body) {
  lock().unlock();
  body();
  lock().lock();
}

void count(const char* name) { ++counters.at(name); }

}  // namespace gpu

long simulated_count(const char* name) {
  const std::lock_guard held(gpu::lock());
  if (!gpu::counters.contains(name)) gpu::die(std::string("there is no counter named ") + name);
  return gpu::counters[name];
}

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  gpu::initialized = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuLogsRegisterCallback(CUlogsCallback function, void* data, CUlogsCallbackHandle* handle) {
  if (!function) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard held(gpu::lock());
  gpu::listeners.push_back({function, data});
  if (handle) *handle = &gpu::listeners.back();
  return CUDA_SUCCESS;
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  const std::lock_guard held(gpu::lock());
  const auto removed = gpu::listeners.remove_if([&](auto& entry) { return &entry == handle; });
  return removed ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult code, const char** name) {
  const gpu::Error* error = gpu::find_error(code);
  *name = error ? error->driver_name : nullptr;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  const gpu::Error* error = gpu::find_error(code);
  *text = error ? error->text : nullptr;
  return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
