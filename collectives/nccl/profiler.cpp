// This library as NCCL_PROFILER_PLUGIN. It records what the hooks cannot see: all of a statically
// linked NCCL's work, and the replays of CUDA graphs that a static CUDA runtime launches.
#include <bit>

#include "collectives/groups.h"
#include "collectives/nccl/call.h"
#include "collectives/nccl/communicators.h"
#include "collectives/nccl/description.h"
#include "collectives/nccl/graphs.h"
#include "collectives/nccl/profiler_abi.h"
#include "common/files.h"
#include "common/hash.h"
#include "cuda/devices.h"
#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::collectives::nccl::profiler {
namespace {

using record::State;

struct Context {
  uint64_t id;
  int rank;
  int size;
  bool is_hooked;  // The hooks record this NCCL's calls.
  Group* group;
};

// Children outlive their parents, so a handle is a number and owns nothing.
struct Handle {
  enum Kind : uint64_t { kNone, kCall, kWork, kChannel };
  static constexpr uint64_t kNumberMask = (uint64_t{1} << 29) - 1;

  uint64_t site : 32;
  uint64_t operation : 29;  // The low bits of its number: a call's parent, else the work's own.
  uint64_t is_captured : 1;
  uint64_t kind : 2;

  [[nodiscard]] Future future(const plugin::Session& session) const {
    const uint64_t latest = session.writer.position();
    return Future(operation == 0 ? 0 : latest - ((latest - operation) & kNumberMask));
  }
};

std::array<std::atomic<uint8_t>, record::Capacity{}.operations> channels_left;

struct Function {
  std::string_view event;
  const char* name;
  Kind kind;
};

// NCCL turns its other collectives into sends and receives.
constexpr std::array kFunctions{
    Function{"AllReduce", "ncclAllReduce", Kind::all_reduce},
    Function{"Broadcast", "ncclBroadcast", Kind::broadcast},
    Function{"Reduce", "ncclReduce", Kind::reduce},
    Function{"AllGather", "ncclAllGather", Kind::all_gather},
    Function{"ReduceScatter", "ncclReduceScatter", Kind::reduce_scatter},
    Function{"Send", "ncclSend", Kind::send},
    Function{"Recv", "ncclRecv", Kind::receive},
};

int datatype_named(const char* name) {
  const auto* found = std::find_if(kDatatypes.begin(), kDatatypes.end(), [&](const Datatype& type) {
    return name != nullptr && type.name == name;
  });
  return static_cast<int>(found - kDatatypes.begin());
}

// One that the hooks do not count. Version 4 has no events for calls. There, a replay is known by
// its thread.
bool is_replay(const Context& context, const Handle& call) {
  if (context.is_hooked && !has_unfollowed_graph()) return false;
  if (call.kind == Handle::kCall) return call.is_captured != 0;
  return context.is_hooked && !Call::is_under_way();
}

Handle start_work(Context& context, const Handle& call, const char* event, Arguments arguments,
                  uint8_t channels, const plugin::Caller& caller) {
  const auto* function = std::find_if(kFunctions.begin(), kFunctions.end(), [&](const auto& each) {
    return event != nullptr && each.event == event;
  });
  const bool replays = is_replay(context, call);
  if (function == kFunctions.end() || (context.is_hooked && !replays)) return {};
  if (context.group == nullptr) {
    context.group = add_nccl_group(context.id, context.rank, context.size);
    mark_group(context.group, record::format::kUnaligned);
  }
  arguments.kind = function->kind;
  const bool has_peer = arguments.kind == Kind::broadcast || arguments.kind == Kind::reduce ||
                        record::channel_of(arguments.kind) != record::Channel::collective;
  if (!has_peer) arguments.peer = record::format::kNoPeer;

  Origin origin{record::Runtime::nccl, function->name, caller};
  Future parent = enclosing_operation();
  if (call.kind == Handle::kCall) {
    origin.site = call.site;
    parent = replays ? Future() : call.future(*plugin::current_session());
  }
  const Future outer = enclose_in(parent);
  const Future future =
      begin_operation(origin, context.group, describe(arguments, context.group, false));
  enclose_in(outer);
  // A message to oneself is a plain copy, whose end NCCL does not report.
  const bool is_message = record::channel_of(arguments.kind) != record::Channel::collective;
  // Nor does it report the empty last part of some messages.
  if (is_message) mark_group(context.group, record::format::kLooseMessages);
  if (is_message && arguments.peer == context.rank) channels = 0;
  channels_left[future.number() % channels_left.size()].store(channels);
  future.advance(channels == 0 ? State::untracked : State::posted);
  return {.operation = future.number() & Handle::kNumberMask, .kind = Handle::kWork};
}

Handle start_call(const Context& context, bool is_captured, const plugin::Caller& caller) {
  const bool is_needed = is_captured || !context.is_hooked;
  return {.site = is_needed ? plugin::call_site(*plugin::current_session(), caller) : 0,
          .operation = enclosing_operation().number() & Handle::kNumberMask,
          .is_captured = is_captured ? 1U : 0U,
          .kind = Handle::kCall};
}

template <typename Type>
Handle start_event(Context& context, const Event<Type>& event, const plugin::Caller& caller) {
  // Version 4's parent is a group, to which we give no handle.
  const auto parent = std::bit_cast<Handle>(event.parent);
  switch (uint64_t{event.type}) {
    case kCollectiveCall: return start_call(context, event.collective_call.is_captured, caller);
    case kMessageCall: return start_call(context, event.message_call.is_captured, caller);
    case kCollective: {
      const Collective& work = event.collective;
      return start_work(
          context, parent, work.function,
          {{}, work.send, work.receive, work.count, datatype_named(work.datatype), work.root},
          work.channels, caller);
    }
    case kMessage: {
      const Message& work = event.message;
      return start_work(
          context, parent, work.function,
          {{}, work.buffer, work.buffer, work.count, datatype_named(work.datatype), work.peer},
          work.channels, caller);
    }
    case kKernelChannel:
      if (parent.kind != Handle::kWork) return {};
      return {.operation = parent.operation, .kind = Handle::kChannel};
    default: return {};
  }
}

template <typename Type>
int start(void* context, void** handle, Event<Type>* event) {
  const common::KeepErrno keep;
  const bool is_on = context != nullptr && plugin::current_session() != nullptr;
  *handle = std::bit_cast<void*>(
      is_on ? start_event(*static_cast<Context*>(context), *event, RANKTRACE_CALLER) : Handle{});
  return kSuccess;
}

// The end of the work itself only means that it is enqueued.
int stop(void* raw) {
  const auto handle = std::bit_cast<Handle>(raw);
  const plugin::Session* session = plugin::current_session();
  if (handle.kind != Handle::kChannel || session == nullptr) return kSuccess;
  const Future future = handle.future(*session);
  if (session->writer.find_operation(future.number()) != nullptr &&
      channels_left[future.number() % channels_left.size()].fetch_sub(1) == 1) {
    future.finish(true);
  }
  return kSuccess;
}

int change(void* /*handle*/, int /*state*/, void* /*details*/) { return kSuccess; }

int finalize(void* context) {
  if (context != nullptr) free_group(static_cast<Context*>(context)->group);
  std::free(context);
  return kSuccess;
}

Context* open_context(uint64_t id, int size, int rank, const void* caller) {
  const common::KeepErrno keep;
  const auto name = common::Text<32>::of("nccl-", common::Hex{id});
  plugin::Session* session = plugin::session_if_launched();
  if (session == nullptr) session = plugin::become_rank(plugin::launch_as(rank, size, name));
  auto* context =
      session == nullptr ? nullptr : static_cast<Context*>(std::malloc(sizeof(Context)));
  if (context == nullptr) return nullptr;
  cuda::note_current_device(*session);
  const auto module = plugin::module_at(caller);
  const bool is_hooked =
      Call::has_been_traced() && module && common::base_name(module->name).starts_with("libnccl");
  // With NCCL_COMM_ID set, one hash comes again and again.
  const uint64_t series = common::mix(common::mix(30, id), size);
  id = common::mix(series, count_uses(common::mix(series, rank)));
  *context = {id, rank, size, is_hooked, is_hooked ? nullptr : add_nccl_group(id, rank, size)};
  return context;
}

int initialize_4(void** context, int* mask, const char* /*name*/, uint64_t id, int /*nodes*/,
                 int size, int rank, void* /*log*/) {
  *context = open_context(id, size, rank, __builtin_return_address(0));
  *mask = *context == nullptr ? 0 : kCollective | kMessage | kKernelChannel;
  return kSuccess;
}

int initialize_5(void** context, uint64_t id, int* mask, const char* /*name*/, int /*nodes*/,
                 int size, int rank, void* /*log*/) {
  *context = open_context(id, size, rank, __builtin_return_address(0));
  *mask = *context == nullptr
              ? 0
              : kCollective | kMessage | kKernelChannel | kCollectiveCall | kMessageCall;
  return kSuccess;
}

}  // namespace

RANKTRACE_HOOK Version4 plugin_4 asm("ncclProfiler_v4");
RANKTRACE_HOOK Version5 plugin_5 asm("ncclProfiler_v5");
constinit Version4 plugin_4{"ranktrace", initialize_4, start<uint8_t>, stop, change, finalize};
constinit Version5 plugin_5{"ranktrace", initialize_5, start<uint64_t>, stop, change, finalize};

}  // namespace ranktrace::collectives::nccl::profiler
