// Part of the NCCL test double: puts work on a stream, and tells the profiler plugin of it.
#include "launch.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "../gpu/machine.h"
#include "datatypes.h"
#include "kernel.h"

namespace nccl_double {
namespace {

constexpr uint8_t kChannels = 2;

// How far one run of a kernel has come. Under the communicator's mutex.
struct Progress {
  bool started = false;
  bool ended = false;
  bool aborted = false;
};

struct Kernel {
  Plan plan;
  Stall stall;
  bool reports_from_stream;
  std::shared_ptr<Progress> progress = std::make_shared<Progress>();
};

uint64_t gpu_time() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

// On the proxy thread. An aborted kernel's events never stop.
void report_channels(Communicator& comm, const Progress& progress,
                     const std::vector<void*>& parents) {
  if (!comm.wait_until([&] { return progress.started; })) return;
  std::vector<void*> events;
  for (void* parent : parents) {
    for (uint8_t channel = 0; channel < kChannels; ++channel) {
      events.push_back(comm.profiler.start(
          {.type = kKernelCh, .parent = parent, .kernel_ch = {channel, gpu_time()}}));
    }
  }
  if (!comm.wait_until([&] { return progress.ended; }) || progress.aborted) return;
  for (void* event : events) {
    StateArguments arguments{gpu_time()};
    Profiler::record(event, State::kernel_stopped, &arguments);
    Profiler::stop(event);
  }
}

void* start_task_event(const Plan& plan, const Task& task, void* group) {
  Communicator& comm = *plan.comm;
  EventV5 event{.parent = task.api_event, .rank = comm.rank};
  if (task.is_p2p()) {
    if ((task.mask & kWantsP2p) == 0) return nullptr;
    event.type = kP2p;
    event.p2p = {{name_of(task.function), task.receive, datatype(task.type).name, task.count,
                  task.root, kChannels},
                 group};
    return comm.profiler.start(event);
  }
  uint64_t sequence = 0;
  comm.update([&] {
    uint64_t& launches = comm.launches_by_function[name_of(task.function)];
    sequence = launches;
    if (!plan.captured || (task.mask & kKernelCh) != 0) ++launches;
  });
  if ((task.mask & kWantsColl) == 0) return nullptr;
  event.type = kColl;
  event.coll = {{sequence, name_of(task.function), task.send, task.receive, task.count, task.root,
                 datatype(task.type).name, kChannels, 16, "RING", "LL"},
                group};
  return comm.profiler.start(event);
}

// The Group, Coll and P2p events. They stop once the work is queued, finished or not.
void report_tasks(const Plan& plan, const std::shared_ptr<Progress>& progress) {
  Communicator& comm = *plan.comm;
  void* group = (plan.mask & kWantsGroup) != 0 ? comm.profiler.start({.type = kGroup}) : nullptr;
  std::vector<void*> events;
  std::vector<void*> watched;
  for (const Task& task : plan.tasks) {
    events.push_back(start_task_event(plan, task, group));
    // A transfer to oneself has channels but no proxy operation, hence no KernelCh events.
    const bool to_self = task.is_p2p() && task.root == comm.rank;
    if ((task.mask & kKernelCh) != 0 && !to_self) watched.push_back(events.back());
  }
  if (!watched.empty()) {
    comm.proxy.post([&comm, progress, watched] { report_channels(comm, *progress, watched); });
  }
  for (void* event : events) Profiler::stop(event);
  Profiler::stop(group);
}

// On the stream's thread: once, or once for each replay of a graph.
void run_kernel(void* data) {
  auto* kernel = static_cast<Kernel*>(data);
  const bool captured = kernel->plan.captured;
  const std::shared_ptr<Communicator> comm = kernel->plan.comm;
  const auto progress = captured ? std::make_shared<Progress>() : kernel->progress;

  if (kernel->reports_from_stream) report_tasks(kernel->plan, progress);
  comm->update([&] { progress->started = true; });
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  while (kernel->stall == Stall::for_ever) pause();
  const bool finished = comm->wait_until([&] { return kernel->stall == Stall::none; }) &&
                        move_data(*comm, kernel->plan.tasks);
  comm->update([&] {
    progress->ended = true;
    progress->aborted = !finished;
  });
  // Nothing says when a graph is gone, so its kernel stays.
  if (!captured) delete kernel;
}

}  // namespace

std::vector<Connection> claim_connections(const Plan& plan) {
  std::vector<Connection> missing;
  for (const Task& task : plan.tasks) {
    Connection needed{Lane::collectives, 0, false};
    if (task.is_p2p()) needed = {Lane::messages, task.root, task.function == Function::send};
    if (plan.comm->connections.insert(needed).second) missing.push_back(needed);
  }
  return missing;
}

ncclResult_t launch(Plan plan) {
  Communicator& comm = *plan.comm;
  // Collectives go first and by size, not in the order of the calls.
  std::stable_sort(plan.tasks.begin(), plan.tasks.end(), [](const Task& a, const Task& b) {
    return !a.is_p2p() && (b.is_p2p() || a.bytes > b.bytes);
  });
  // On one node only KernelCh gives the proxy work, and only that work needs a host callback.
  const bool from_stream = (plan.captured || gpu::is_switched_on("CUDA_LAUNCH_BLOCKING")) &&
                           (plan.mask & kKernelCh) != 0;
  auto* kernel = new Kernel{plan, comm.next_stall.exchange(Stall::none), from_stream};
  const std::shared_ptr<Progress> progress = kernel->progress;

  void* event = nullptr;
  if ((plan.mask & kKernelLaunch) != 0) {
    event = comm.profiler.start({.type = kKernelLaunch,
                                 .parent = plan.group_api_event,
                                 .launch_stream = plan.streams.front()});
  }
  const ncclResult_t result =
      launch_kernel(comm.gpu, plan.streams, comm.last_kernel, run_kernel, kernel);
  Profiler::stop(event);
  if (result == ncclSuccess && !from_stream) report_tasks(plan, progress);
  return result;
}

}  // namespace nccl_double
