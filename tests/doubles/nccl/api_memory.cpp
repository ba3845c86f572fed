// Part of the NCCL test double: buffers, windows, device communicators, suspending and resuming.
// None of them changes how data moves. The collective ones hold the host until all ranks have come.
#include <functional>

#include "api.h"
#include "communicator.h"
#include "errors.h"
#include "exchange.h"
#include "group.h"

struct ncclWindow_vidmem {  // NOLINT(readability-identifier-naming): named in nccl.h.
  void* buffer;
};

namespace nccl_double {
namespace {

ncclResult_t meet_and_then(ncclComm_t comm, const char* call,
                           const std::function<void(Communicator&)>& effect) {
  return in_group([&] {
    if (const ncclResult_t error = check_ready(comm, call)) return error;
    add_job(comm->state, [state = comm->state, effect] {
      const ncclResult_t result = meet(*state);
      if (result == ncclSuccess) effect(*state);
      return result;
    });
    return ncclSuccess;
  });
}

ncclResult_t set_suspended(ncclComm_t comm, const char* call, bool suspended) {
  const ncclResult_t result = meet_and_then(comm, call, [=](Communicator& state) {
    state.drain();
    state.suspended = suspended;
  });
  return result_or_progress(comm, result);
}

}  // namespace
}  // namespace nccl_double

ncclResult_t ncclMemAlloc(void** pointer, size_t size) {
  return nccl_double::allocate(pointer, size);
}
ncclResult_t ncclMemFree(void* pointer) { return nccl_double::deallocate(pointer); }

ncclResult_t ncclCommRegister(ncclComm_t comm, void* buffer, size_t /*size*/, void** handle) {
  if (const ncclResult_t error = nccl_double::check_pointer(comm, "CommRegister", "comm"))
    return error;
  *handle = buffer;
  return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void* /*handle*/) {
  return nccl_double::check_pointer(comm, "CommDeregister", "comm");
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buffer, size_t size,
                                    ncclWindow_t* window, int /*flags*/) {
  if (window == nullptr) return nccl_double::check_pointer(window, __func__, "win");
  *window = nullptr;
  if (buffer == nullptr || size == 0) {
    return nccl_double::fail(ncclInvalidArgument, "invalid pointer %p / size %zu", buffer, size);
  }
  return nccl_double::meet_and_then(
      comm, __func__, [=](nccl_double::Communicator&) { *window = new ncclWindow_vidmem{buffer}; });
}

// Local to the rank, unlike the registration.
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  if (comm != nullptr) delete window;
  return nccl_double::check_pointer(comm, __func__, "comm");
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void** buffer) {
  if (window == nullptr) return nccl_double::check_pointer(window, __func__, "win");
  *buffer = window->buffer;
  return nccl_double::check_pointer(comm, __func__, "comm");
}

// No kernel could use a device communicator, so it is left as it is.
ncclResult_t ncclDevCommCreate(ncclComm_t comm, const ncclDevCommRequirements* requirements,
                               ncclDevComm* /*made*/) {
  if (requirements == nullptr) return nccl_double::check_pointer(requirements, __func__, "reqs");
  return nccl_double::meet_and_then(comm, __func__, [](nccl_double::Communicator&) {});
}

// Local to the rank, unlike the creation.
ncclResult_t ncclDevCommDestroy(ncclComm_t comm, const ncclDevComm* device_comm) {
  if (comm == nullptr) return nccl_double::check_pointer(comm, __func__, "comm");
  return nccl_double::check_pointer(device_comm, __func__, "devComm");
}

ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags) {
  if ((flags & NCCL_SUSPEND_MEM) == 0) return nccl_double::check_ready(comm, __func__);
  return nccl_double::set_suspended(comm, __func__, true);
}

ncclResult_t ncclCommResume(ncclComm_t comm) {
  return nccl_double::set_suspended(comm, __func__, false);
}

// A communicator holds no device memory here.
ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t statistic, uint64_t* value) {
  if (const ncclResult_t error = nccl_double::check_ready(comm, __func__)) return error;
  *value = statistic == ncclStatGpuMemSuspended && comm->state->suspended ? 1 : 0;
  return ncclSuccess;
}
