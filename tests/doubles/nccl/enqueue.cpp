// Part of the NCCL test double: checks a call, and turns it into tasks of the open group.
#include "enqueue.h"

#include <cstdint>
#include <cstdlib>

#include "datatypes.h"
#include "errors.h"
#include "group.h"

namespace nccl_double {
namespace {

ncclResult_t check(const Call& call) {
  const char* name = name_of(call.function);
  if (const ncclResult_t error = check_ready(call.comm, name)) return error;
  const Communicator& comm = *call.comm->state;
  if (comm.revoked) return fail(ncclInvalidUsage, "%s: communicator was revoked", name);
  if (comm.suspended) return fail(ncclInvalidUsage, "%s: communicator is suspended", name);
  if (call.root < 0 || call.root >= comm.size) {
    return fail(ncclInvalidArgument, "%s : invalid root %d of %d ranks", name, call.root,
                comm.size);
  }
  if (static_cast<unsigned>(call.type) >= ncclNumTypes) {
    return fail(ncclInvalidArgument, "%s : invalid type %d", name, call.type);
  }
  if (static_cast<unsigned>(call.reduction) >= ncclNumOps) {
    return fail(ncclInvalidArgument, "%s : invalid reduction operation %d", name, call.reduction);
  }
  if (call.config != nullptr && call.config->magic != NCCL_API_MAGIC) {
    return fail(ncclInvalidArgument, "%s : the configuration lacks its initializer", name);
  }
  return ncclSuccess;
}

void add_collective(const Call& call) {
  Plan& plan = plan_for(call.comm->state, call.stream);
  const Datatype& type = datatype(call.type);
  Task task{.function = call.function,
            .send = call.send,
            .receive = call.receive,
            .count = call.count,
            .type = call.type,
            .bytes = call.count * type.size,
            .reduction = call.reduction,
            .root = call.root,
            .mask = plan.mask};
  if ((plan.mask & kWantsCollApi) != 0) {
    task.api_event =
        plan.comm->profiler.start({.type = kCollApi,
                                   .parent = plan.group_api_event,
                                   .coll_api = {name_of(call.function), call.count, type.name,
                                                call.root, call.stream, plan.captured}});
    Profiler::stop(task.api_event);
  }
  if (call.function == Function::all_gather || call.function == Function::broadcast) {
    task.count = task.bytes;
    task.type = ncclInt8;
  }
  // NCCL 2.30.7 drops a broadcast's mask on the way to its launch, so CollApi is its only event.
  if (call.function == Function::broadcast &&
      std::getenv("NCCL_DOUBLE_SILENT_BROADCAST") != nullptr) {
    task.mask = 0;
  }
  plan.tasks.push_back(task);
}

// Moves block `block` of `buffer`. The API event has the name of the call, such as AlltoAll.
void add_transfer(const Call& call, Function direction, const void* buffer, int block, int peer) {
  Plan& plan = plan_for(call.comm->state, call.stream);
  const Datatype& type = datatype(call.type);
  const size_t bytes = call.count * type.size;
  Task task{.function = direction,
            .receive = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(buffer) + block * bytes),
            .count = call.count,
            .type = call.type,
            .bytes = bytes,
            .root = peer,
            .mask = plan.mask};
  if ((plan.mask & kWantsP2pApi) != 0) {
    task.api_event = plan.comm->profiler.start(
        {.type = kP2pApi,
         .parent = plan.group_api_event,
         .p2p_api = {name_of(call.function), call.count, type.name, call.stream, plan.captured}});
    Profiler::stop(task.api_event);
  }
  plan.tasks.push_back(task);
}

void add_tasks(const Call& call) {
  const Communicator& comm = *call.comm->state;
  const auto send = [&](int block, int peer) {
    add_transfer(call, Function::send, call.send, block, peer);
  };
  const auto receive = [&](int block, int peer) {
    add_transfer(call, Function::receive, call.receive, block, peer);
  };
  if (call.function == Function::send) return send(0, call.root);
  if (call.function == Function::receive) return receive(0, call.root);
  if (call.count == 0) return;

  const int peers_of_root = comm.rank == call.root ? comm.size : 0;
  switch (call.function) {
    case Function::all_to_all:
      for (int peer = 0; peer < comm.size; ++peer) {
        send(peer, peer);
        receive(peer, peer);
      }
      break;
    case Function::gather:
      send(0, call.root);
      for (int peer = 0; peer < peers_of_root; ++peer) receive(peer, peer);
      break;
    case Function::scatter:
      for (int peer = 0; peer < peers_of_root; ++peer) send(peer, peer);
      receive(0, call.root);
      break;
    default: add_collective(call);
  }
}

// Alone in its communicator, a rank has no use for a kernel.
ncclResult_t copy_to_self(const Call& call) {
  if (call.send == call.receive) return ncclSuccess;
  const size_t bytes = call.count * datatype(call.type).size;
  return copy(call.comm->state->gpu, call.receive, call.send, bytes, call.stream);
}

}  // namespace

ncclResult_t enqueue(const Call& call) {
  const ncclResult_t result = in_group([&] {
    if (const ncclResult_t error = check(call)) return error;
    if (call.comm->state->size == 1 && call.function < Function::send) return copy_to_self(call);
    add_tasks(call);
    return ncclSuccess;
  });
  return result_or_progress(call.comm, result);
}

}  // namespace nccl_double
