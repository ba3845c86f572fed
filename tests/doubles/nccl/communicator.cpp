// Part of the NCCL test double: the state of a communicator.
#include "communicator.h"

#include <algorithm>
#include <vector>

#include "errors.h"

namespace nccl_double {
namespace {

std::mutex handles_mutex;
auto& released_handles = *new std::vector<ncclComm_t>;

}  // namespace

void Communicator::break_down(ncclResult_t error, const char* text) {
  update([&] {
    if (network_error == ncclSuccess) network_error = fail(error, "%s", text);
  });
}

void Communicator::abort() {
  update([this] { aborted = true; });
  wire.ring();
}

void Communicator::interrupt() {
  abort();
  drain();
  aborted = false;
}

void Communicator::drain() {
  if (has_met) wait_for_event(gpu, last_kernel);
}

ncclComm_t new_handle(const std::shared_ptr<Communicator>& state) {
  const std::lock_guard lock(handles_mutex);
  if (released_handles.empty()) return new ncclComm{state};
  ncclComm_t comm = released_handles.back();
  released_handles.pop_back();
  comm->state = state;
  return comm;
}

void release_handle(ncclComm_t comm) {
  const std::lock_guard lock(handles_mutex);
  if (std::count(released_handles.begin(), released_handles.end(), comm) == 0) {
    released_handles.push_back(comm);
  }
}

ncclResult_t check_pointer(const void* pointer, const char* call, const char* argument) {
  if (pointer != nullptr) return ncclSuccess;
  return fail(ncclInvalidArgument, "%s : %s argument is NULL", call, argument);
}

ncclResult_t check_ready(ncclComm_t comm, const char* call) {
  if (comm == nullptr) return check_pointer(comm, call, "comm");
  if (comm->state->aborted) return ncclSuccess;
  // Through the public name, as in NCCL: a preload sees this call inside the job's own.
  ncclResult_t result = ncclSuccess;
  ncclCommGetAsyncError(comm, &result);
  if (result != ncclInProgress) return result;
  return fail(ncclInvalidArgument, "%s : the communicator's last call is still in progress", call);
}

}  // namespace nccl_double
