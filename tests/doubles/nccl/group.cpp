// Part of the NCCL test double: the calling thread's group.
#include "group.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <map>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "errors.h"
#include "exchange.h"

namespace nccl_double {
namespace {

// Long enough for a caller that takes ncclInProgress for "queued" to be caught at it.
constexpr std::chrono::milliseconds kNonBlockingDelay{30};

using Jobs = std::vector<std::function<ncclResult_t()>>;

struct Group {
  ncclResult_t error = ncclSuccess;
  void* api_event = nullptr;
  std::set<std::shared_ptr<Communicator>> owners;
  std::map<std::shared_ptr<Communicator>, Jobs> jobs;
  std::vector<Plan> plans;
};

thread_local int depth = 0;
thread_local Group open_group;

ncclResult_t run_in_order(const Jobs& jobs) {
  for (const auto& job : jobs) {
    if (const ncclResult_t error = job()) return error;
  }
  return ncclSuccess;
}

ncclResult_t run(Group group) {
  for (const Plan& plan : group.plans) {
    const std::vector<Connection> missing = claim_connections(plan);
    if (missing.empty()) continue;
    group.jobs[plan.comm].push_back([&plan, missing] { return connect(*plan.comm, missing); });
  }
  // Side by side, since the communicators may be ranks that wait for each other.
  std::vector<std::future<ncclResult_t>> running;
  running.reserve(group.jobs.size());
  for (const auto& [owner, jobs] : group.jobs) {
    running.push_back(std::async(std::launch::async, run_in_order, jobs));
  }
  ncclResult_t result = ncclSuccess;
  for (auto& each : running) {
    if (const ncclResult_t error = each.get()) result = error;
  }
  for (const Plan& plan : group.plans) {
    if (result == ncclSuccess && !plan.tasks.empty()) result = launch(plan);
  }
  return result;
}

ncclResult_t dispatch(const Group& group) {
  const auto blocks = [](const auto& owner) { return owner->blocking; };
  if (std::all_of(group.owners.begin(), group.owners.end(), blocks)) return run(group);
  if (std::any_of(group.owners.begin(), group.owners.end(), blocks)) {
    return fail(ncclInvalidArgument, "a group mixes blocking and non-blocking communicators");
  }
  for (const auto& owner : group.owners) owner->async_result = ncclInProgress;
  std::thread([group] {
    std::this_thread::sleep_for(kNonBlockingDelay);
    const ncclResult_t result = run(group);
    for (const auto& owner : group.owners) {
      // An async error that came meanwhile stays.
      ncclResult_t expected = ncclInProgress;
      owner->async_result.compare_exchange_strong(expected, result);
    }
  }).detach();
  return ncclInProgress;
}

}  // namespace

void start_group() { ++depth; }

ncclResult_t end_group(bool simulate) {
  if (depth == 0) return fail(ncclInvalidUsage, "ncclGroupEnd: not in a group call.");
  if (--depth > 0) return ncclSuccess;
  const Group group = std::exchange(open_group, {});
  Profiler::record(group.api_event, State::group_end_called);
  const ncclResult_t result = simulate || failed(group.error) ? group.error : dispatch(group);
  Profiler::stop(group.api_event);
  return result;
}

ncclResult_t note_in_group(ncclResult_t result) {
  if (depth > 0 && failed(result)) open_group.error = result;
  return result;
}

Plan& plan_for(const std::shared_ptr<Communicator>& comm, cudaStream_t stream) {
  for (Plan& plan : open_group.plans) {
    if (plan.comm != comm) continue;
    if (std::count(plan.streams.begin(), plan.streams.end(), stream) == 0)
      plan.streams.push_back(stream);
    return plan;
  }
  const bool captured = is_capturing(comm->gpu, stream);
  const int mask = comm->profiler.mask();
  if (open_group.plans.empty() && (mask & kWantsGroupApi) != 0) {
    open_group.api_event =
        comm->profiler.start({.type = kGroupApi, .group_api = {captured, depth}});
    Profiler::record(open_group.api_event, State::group_start_returned);
  }
  open_group.owners.insert(comm);
  open_group.plans.push_back({comm, {stream}, captured, mask, open_group.api_event});
  return open_group.plans.back();
}

void add_job(const std::shared_ptr<Communicator>& owner, std::function<ncclResult_t()> job) {
  open_group.owners.insert(owner);
  open_group.jobs[owner].push_back(std::move(job));
}

ncclResult_t in_group(const std::function<ncclResult_t()>& body) {
  start_group();
  const ncclResult_t result = note_in_group(body());
  const ncclResult_t at_end = end_group();
  return failed(at_end) ? at_end : result;
}

ncclResult_t result_or_progress(ncclComm_t comm, ncclResult_t result) {
  if (comm == nullptr || comm->state->blocking) return result;
  if (failed(result)) comm->state->async_result = result;
  ncclCommGetAsyncError(comm, &result);
  return result;
}

}  // namespace nccl_double
