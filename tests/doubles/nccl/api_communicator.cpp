// Part of the NCCL test double: asking about a communicator, ending it, and the test hooks.
#include <chrono>
#include <thread>

#include "api.h"
#include "communicator.h"
#include "errors.h"
#include "group.h"

namespace nccl_double {
namespace {

// The real call takes a while to join its threads and free its memory.
constexpr std::chrono::milliseconds kAbortTime{500};

ncclResult_t check_query(ncclComm_t comm, const char* call, const void* answer) {
  if (const ncclResult_t error = check_ready(comm, call)) return error;
  return check_pointer(answer, call, "result");
}

ncclResult_t finalize(ncclComm_t comm) {
  comm->state->finalized = true;
  add_job(comm->state, [state = comm->state] {
    state->drain();
    return ncclSuccess;
  });
  return ncclSuccess;
}

ncclResult_t release(ncclComm_t comm) {
  comm->state->drain();
  comm->state->proxy.close();
  comm->state->profiler.detach();
  comm->state->wire.hang_up();
  release_handle(comm);
  return ncclSuccess;
}

}  // namespace
}  // namespace nccl_double

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  const ncclResult_t result = nccl_double::check_query(comm, "CommCount", count);
  if (result == ncclSuccess) *count = comm->state->size;
  return result;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  const ncclResult_t result = nccl_double::check_query(comm, "CommUserRank", rank);
  if (result == ncclSuccess) *rank = comm->state->rank;
  return result;
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  const ncclResult_t result = nccl_double::check_query(comm, "CommCuDevice", device);
  if (result == ncclSuccess) *device = comm->state->gpu.device;
  return result;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  if (comm == nullptr) return nccl_double::check_pointer(comm, "ncclGetAsyncError", "comm");
  if (error == nullptr) return nccl_double::check_pointer(error, "ncclGetAsyncError", "asyncError");
  *error = comm->state->network_error;
  if (*error == ncclSuccess) *error = comm->state->async_result;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  const ncclResult_t result = nccl_double::in_group([&] {
    if (const ncclResult_t error = nccl_double::check_ready(comm, "CommFinalize")) return error;
    return comm->state->finalized ? ncclInvalidArgument : nccl_double::finalize(comm);
  });
  return nccl_double::result_or_progress(comm, result);
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags) {
  if (comm == nullptr) return ncclSuccess;
  if (flags != NCCL_REVOKE_DEFAULT || comm->state->finalized) return ncclInvalidArgument;
  comm->state->revoked = true;
  comm->state->interrupt();
  const ncclResult_t result = nccl_double::in_group([&] { return nccl_double::finalize(comm); });
  return nccl_double::result_or_progress(comm, result);
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  if (const ncclResult_t error = nccl_double::check_ready(comm, "CommDestroy")) return error;
  return nccl_double::release(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  comm->state->abort();
  comm->state->wire.hang_up();
  std::this_thread::sleep_for(nccl_double::kAbortTime);
  return nccl_double::release(comm);
}

void nccl_double_set_async_error(ncclComm_t comm, ncclResult_t error) {
  comm->state->break_down(error, "Connection closed by remote peer");
}

void nccl_double_stall_until_abort(ncclComm_t comm) {
  comm->state->next_stall = nccl_double::Stall::until_abort;
}

void nccl_double_stall_for_ever(ncclComm_t comm) {
  comm->state->next_stall = nccl_double::Stall::for_ever;
}
