// Part of the NCCL test double: the state of a communicator.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <tuple>

#include "api.h"
#include "driver.h"
#include "profiler_host.h"
#include "proxy.h"
#include "wire.h"

namespace nccl_double {

enum class Stall { none, until_abort, for_ever };

// A lane, a peer, and whether this rank sends.
using Connection = std::tuple<Lane, int, bool>;

struct Communicator {
  int rank = 0;
  int size = 0;
  Gpu gpu;
  bool blocking = true;
  std::string name;
  uint64_t hash = 0;   // NCCL's commHash.
  uint64_t place = 0;  // Where its ranks met. Unlike the hash, it differs between two shrinks.
  int children = 0;    // Splits and grows.
  std::map<uint64_t, int> shrinks;  // By the excluded ranks.
  bool finalized = false;
  bool revoked = false;
  bool suspended = false;

  Wire wire;
  std::atomic<bool> has_met = false;
  std::set<Connection> connections;
  CUevent last_kernel = nullptr;

  std::atomic<ncclResult_t> async_result = ncclSuccess;
  std::atomic<ncclResult_t> network_error = ncclSuccess;
  std::atomic<Stall> next_stall = Stall::none;
  std::atomic<bool> aborted = false;
  std::map<std::string, uint64_t> launches_by_function;  // Under the mutex.

  Profiler profiler;
  Proxy proxy;

  template <typename Change>
  void update(Change change) {
    const std::lock_guard lock(mutex_);
    change();
    changed_.notify_all();
  }

  // False if the communicator was aborted first.
  template <typename Condition>
  bool wait_until(Condition condition) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return aborted || condition(); });
    return condition();
  }

  // Keeps the first error of the network. Its kernels then move nothing more.
  void break_down(ncclResult_t error, const char* text);
  // Its kernels end with their work undone, so the events behind them complete without an error.
  void abort();
  // Ends the work in flight, but leaves a communicator that can still have children.
  void interrupt();
  // Waits for its kernels, also for those that are queued behind other work.
  void drain();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
};

ncclResult_t check_pointer(const void* pointer, const char* call, const char* argument);

// Fails for a null communicator, one with an async error, and one whose last call is in progress.
ncclResult_t check_ready(ncclComm_t comm, const char* call);

// A released handle's address comes back with a later communicator, as it may in NCCL. Until then
// it keeps its state, for a thread that was in a call when another one aborted.
ncclComm_t new_handle(const std::shared_ptr<Communicator>& state);
void release_handle(ncclComm_t comm);

}  // namespace nccl_double

struct ncclComm {  // NOLINT(readability-identifier-naming): named in nccl.h.
  std::shared_ptr<nccl_double::Communicator> state;
};
