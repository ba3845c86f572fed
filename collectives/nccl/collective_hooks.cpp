// NCCL's collectives, its point-to-point calls and its groups.
#include "collectives/nccl/births.h"
#include "collectives/nccl/description.h"
#include "collectives/nccl/hook.h"
#include "collectives/nccl/issued.h"
#include "collectives/values/checks.h"
#include "cuda/completion.h"
#include "cuda/modes.h"
#include "plugin/failures/polling.h"

namespace ranktrace::collectives::nccl {
namespace {

template <typename... Passed>
int traced(const Call& call, const Arguments& arguments, Comm comm, Stream stream,
           Passed... passed) {
  if (!call.is_traced()) return call(passed...);
  plugin::session_if_launched();
  plugin::Polling::note_new_work();
  const Communicator on = ready_communicator(comm);
  Group* group = on.group;
  overtake_issued_on(comm, stream);
  // torch has checked its own tensors, and a graph's memory need not exist while it is captured.
  const bool asks_driver = cuda::modes().runtime && group != nullptr &&
                           enclosing_operation().number() == 0 && !cuda::is_capturing(stream);
  const Tag tag = describe(arguments, group, asks_driver);
  const Future future = call.begin(group, tag, cuda::stream_id(stream, on.context));
  const Issued issued{
      future, group, comm, stream, on.context, !asks_driver, contents_of(arguments, tag, group)};
  values::check_keys(future);
  const std::optional<cuda::Track> track = before_issue(issued);
  const int result = call.checked(call(passed...), Purpose::work);
  after_issue(issued, track, result);
  return result;
}

int start_group(const Call& call) {
  const int result = call();
  if (call.is_traced() && result == kSuccess) enter_group();
  return result;
}

int end_group(const Call& call, int result, bool is_simulated) {
  if (!call.is_traced()) return result;
  call.checked(result, Purpose::echo);
  if (leave_group()) {
    end_births_in_group(result);
    end_issued_in_group(result, is_simulated);
  }
  return result;
}

int launch_group(const Call& call) {
  if (call.is_traced()) before_group_end();
  return end_group(call, call(), false);
}

Arguments one_sided(Kind kind, int peer, const void* send = nullptr, size_t count = 0,
                    int type = 0) {
  return {kind, send, nullptr, count, type, peer, std::nullopt, true};
}

int only_peer(int count, const SignalWait* waits) {
  return count == 1 && waits != nullptr ? waits->peer : record::format::kAnyPeer;
}

}  // namespace

#define RANKTRACE_OPERATION(symbol, parameters, passed, ...)                    \
  RANKTRACE_NCCL(symbol, (RANKTRACE_LIST parameters, Comm comm, Stream stream), \
                 traced(call, __VA_ARGS__, comm, stream, RANKTRACE_LIST passed, comm, stream))

// Also defines the form that takes a configuration.
#define RANKTRACE_COLLECTIVE(symbol, parameters, passed, ...)                                    \
  RANKTRACE_OPERATION(symbol, parameters, passed, __VA_ARGS__)                                   \
  RANKTRACE_NCCL(                                                                                \
      symbol##Config, (RANKTRACE_LIST parameters, Comm comm, Stream stream, const void* config), \
      traced(call, __VA_ARGS__, comm, stream, RANKTRACE_LIST passed, comm, stream, config))

#define RANKTRACE_BUFFERS const void *send, void *receive, size_t count, int type
#define RANKTRACE_DATA send, receive, count, type

// clang-format off
RANKTRACE_COLLECTIVE(ncclAllReduce, (RANKTRACE_BUFFERS, int op), (RANKTRACE_DATA, op),
    Arguments{Kind::all_reduce, RANKTRACE_DATA, record::format::kNoPeer, op})
RANKTRACE_COLLECTIVE(ncclReduceScatter, (RANKTRACE_BUFFERS, int op), (RANKTRACE_DATA, op),
    Arguments{Kind::reduce_scatter, RANKTRACE_DATA, record::format::kNoPeer, op})
RANKTRACE_COLLECTIVE(ncclReduce, (RANKTRACE_BUFFERS, int op, int root), (RANKTRACE_DATA, op, root),
    Arguments{Kind::reduce, RANKTRACE_DATA, root, op})
RANKTRACE_COLLECTIVE(ncclBroadcast, (RANKTRACE_BUFFERS, int root), (RANKTRACE_DATA, root),
    Arguments{Kind::broadcast, RANKTRACE_DATA, root})
RANKTRACE_COLLECTIVE(ncclGather, (RANKTRACE_BUFFERS, int root), (RANKTRACE_DATA, root),
    Arguments{Kind::gather, RANKTRACE_DATA, root})
RANKTRACE_COLLECTIVE(ncclScatter, (RANKTRACE_BUFFERS, int root), (RANKTRACE_DATA, root),
    Arguments{Kind::scatter, RANKTRACE_DATA, root})
RANKTRACE_COLLECTIVE(ncclAllGather, (RANKTRACE_BUFFERS), (RANKTRACE_DATA),
    Arguments{Kind::all_gather, RANKTRACE_DATA})
RANKTRACE_COLLECTIVE(ncclAlltoAll, (RANKTRACE_BUFFERS), (RANKTRACE_DATA),
    Arguments{Kind::all_to_all, RANKTRACE_DATA})

RANKTRACE_OPERATION(ncclBcast, (void* buffer, size_t count, int type, int root),
    (buffer, count, type, root), Arguments{Kind::broadcast, buffer, buffer, count, type, root})
RANKTRACE_OPERATION(ncclSend, (const void* buffer, size_t count, int type, int peer),
    (buffer, count, type, peer), Arguments{Kind::send, buffer, nullptr, count, type, peer})
RANKTRACE_OPERATION(ncclRecv, (void* buffer, size_t count, int type, int peer),
    (buffer, count, type, peer), Arguments{Kind::receive, nullptr, buffer, count, type, peer})

RANKTRACE_OPERATION(ncclPutSignal,
    (const void* buffer, size_t count, int type, int peer, void* window, size_t offset, int index,
     int context, unsigned flags),
    (buffer, count, type, peer, window, offset, index, context, flags),
    one_sided(Kind::send, peer, buffer, count, type))
RANKTRACE_OPERATION(ncclSignal, (int peer, int index, int context, unsigned flags),
    (peer, index, context, flags), one_sided(Kind::send, peer))
RANKTRACE_OPERATION(ncclWaitSignal, (int count, SignalWait* waits), (count, waits),
    one_sided(Kind::receive, only_peer(count, waits)))

RANKTRACE_NCCL(ncclGroupStart, (), start_group(call))
RANKTRACE_NCCL(ncclGroupEnd, (), launch_group(call))
RANKTRACE_NCCL(ncclGroupSimulateEnd, (void* estimate), end_group(call, call(estimate), true))
// clang-format on

}  // namespace ranktrace::collectives::nccl
