#include "collectives/nccl/graphs.h"

#include <cstdlib>

#include "collectives/groups.h"
#include "collectives/handle_table.h"
#include "collectives/nccl/issued.h"
#include "collectives/nccl/starts.h"
#include "cuda/driver.h"
#include "cuda/launches.h"
#include "plugin/failures/failure.h"
#include "plugin/failures/polling.h"
#include "plugin/identity/process_facts.h"

namespace ranktrace::collectives::nccl {
namespace {

namespace format = record::format;
using record::shared;
using record::State;

// A graph may hold thousands, and they all start and end together as far as events can tell.
constexpr size_t kMaxRecorded = 64;
static_assert(kMaxRecorded <= kMaxMarkedCalls);

// A call as it was captured. torch's comes before the NCCL calls that it made.
struct Held {
  format::Operation call;
  Group* group;
  bool is_recorded;  // At each replay. The others are only counted.

  [[nodiscard]] bool is_child() const { return call.parent_distance != 0; }
  // A freed group's slot may have gone to another.
  [[nodiscard]] Group* live_group() const {
    return group != nullptr && shared(group->id).load() == call.group ? group : nullptr;
  }
};

struct Graph {
  Held* calls;
  size_t size;
  size_t nccl_calls;
  uint32_t capture;
  uint64_t last_parent;
  uint32_t replays;
  uint32_t handles;
  bool awaits_instantiation;

  [[nodiscard]] std::span<Held> span() const { return {calls, size}; }
};

constinit HandleTable<Graph*, 64> captures;
constinit HandleTable<Graph*, 16384> graphs;
common::SpinLock capture_lock;  // Several threads may add to one capture.
std::atomic<int64_t> unfollowed_calls = 0;

uintptr_t key_of(const void* handle) { return reinterpret_cast<uintptr_t>(handle); }

void lose_track_of(Group* group) {
  mark_group(group, format::kUnaligned);
  unfollowed_calls.fetch_add(1);
}

void lose_track_of(const Graph& graph) {
  for (const Held& held : graph.span()) lose_track_of(held.live_group());
}

void release(std::optional<Graph*> graph) {
  if (!graph || shared((*graph)->handles).fetch_sub(1) != 1) return;
  std::free((*graph)->calls);
  std::free(*graph);
}

// A graph that is not instantiated through the hooks may run as a part of another, or by the
// driver's own interface.
void set_awaiting(Graph& graph, bool awaits) {
  constexpr uint64_t kSalt = 42;
  if (std::exchange(graph.awaits_instantiation, awaits) == awaits) return;
  for (const Held& held : graph.span()) {
    unfollowed_calls.fetch_add(awaits ? 1 : -1);
    Group* group = held.live_group();
    uint64_t* count =
        plugin::current_session()->counters.claim(common::mix(kSalt, held.call.group));
    if (group == nullptr || count == nullptr) {
      mark_group(group, format::kUnaligned);
    } else if (awaits) {
      shared(*count).fetch_add(1);
      mark_group(group, format::kHasUnfollowedGraph);
    } else if (shared(*count).fetch_sub(1) == 1) {
      shared(group->flags).fetch_and(~format::kHasUnfollowedGraph);
    }
  }
}

void hold(Graph* graph, format::Operation& call) {
  Group* group = plugin::current_session()->writer.find_group(call.group);
  if (graph == nullptr) return lose_track_of(group);
  if (graph->size % kMaxRecorded == 0) {
    void* grown = std::realloc(graph->calls, (graph->size + kMaxRecorded) * sizeof(Held));
    if (grown == nullptr) return lose_track_of(group);
    graph->calls = static_cast<Held*>(grown);
  }
  graph->calls[graph->size++] = {call, group, false};
  graph->nccl_calls += call.runtime == record::Runtime::nccl ? 1 : 0;
  withdraw(Future(call.number), group);
}

bool has_same_route(const Held& left, const Held& right) {
  const Tag& tag = left.call.tag;
  return left.call.group == right.call.group && tag.channel() == right.call.tag.channel() &&
         (tag.channel() == record::Channel::collective || tag.peer == right.call.tag.peer);
}

// The first and the last call on each group and route show which ranks a replay lacks. The first
// few of all show a rank that replays another graph than its peers.
void choose_recorded(Graph& graph) {
  constexpr size_t kLeadingCalls = 4;
  const auto calls = graph.span();
  size_t chosen = 0;
  for (auto at = calls.begin(); at != calls.end() && chosen < kMaxRecorded; ++at) {
    if (at->is_child()) continue;
    const auto is_alike = [&](const Held& other) { return has_same_route(*at, other); };
    at->is_recorded = chosen < kLeadingCalls || std::none_of(calls.begin(), at, is_alike) ||
                      std::none_of(at + 1, calls.end(), is_alike);
    chosen += at->is_recorded ? 1 : 0;
    if (at->call.runtime == record::Runtime::nccl || !at->is_recorded) continue;
    // One of torch's gets its state from its first NCCL call.
    at->is_recorded = at + 1 != calls.end() && at[1].is_child();
    if (at->is_recorded) at[1].is_recorded = true;
  }
}

}  // namespace

void begin_capture(uint32_t capture) {
  auto* graph = capture == 0 ? nullptr : static_cast<Graph*>(std::calloc(1, sizeof(Graph)));
  if (graph == nullptr) return;
  graph->handles = 1;
  graph->capture = capture;
  prepare_marks(capture);
  if (!captures.insert(capture, graph)) release(graph);
}

void hold_in_graph(uint32_t capture, std::span<const uint64_t> operations) {
  const common::SpinLock::Hold hold_lock(capture_lock);
  Graph* graph = captures.find(capture).value_or(nullptr);
  for (const uint64_t number : operations) {
    format::Operation* call = plugin::current_session()->writer.find_operation(number);
    format::Operation* parent = find_outermost(number);
    if (call == nullptr || parent == nullptr) continue;
    shared(call->graph).store(capture);
    if (parent != call &&
        (graph == nullptr || std::exchange(graph->last_parent, parent->number) != parent->number))
      hold(graph, *parent);
    hold(graph, *call);
  }
}

void end_capture(uint32_t capture, const void* graph) {
  const auto ended = captures.take(capture);
  if (!ended) return;
  if (graph == nullptr || (*ended)->size == 0) return release(ended);
  choose_recorded(**ended);
  set_awaiting(**ended, true);
  forget_graph(graph);
  if (!graphs.insert(key_of(graph), *ended)) release(ended);
}

void copy_graph(const void* graph, const void* copy, bool is_executable) {
  forget_graph(copy);
  const auto original = graphs.find(key_of(graph));
  if (!original) return;
  if (!graphs.insert(key_of(copy), *original)) return lose_track_of(**original);
  shared((*original)->handles).fetch_add(1);
  if (is_executable) set_awaiting(**original, false);
}

void forget_graph(const void* handle) { release(graphs.take(key_of(handle))); }

bool has_unfollowed_graph() { return unfollowed_calls.load() != 0; }

Replay::Replay(const void* executable, cuda::Stream stream, plugin::Caller caller) {
  plugin::Session* session = plugin::current_session();
  Graph* graph = session == nullptr ? nullptr : graphs.find(key_of(executable)).value_or(nullptr);
  if (graph == nullptr) return;
  if (track_.emplace(stream).is_captured()) {
    lose_track_of(*graph);
    return;
  }
  plugin::Polling::note_new_work();
  const format::Operation now{.start_time = common::now(),
                              .site = plugin::call_site(*session, caller),
                              .handling = plugin::handled_exception(*session),
                              .thread = plugin::thread_id(),
                              .stream = cuda::stream_id(stream, cuda::current_context()),
                              .launches = static_cast<uint32_t>(cuda::launch_count()),
                              .replay = shared(graph->replays).fetch_add(1) + 1};
  const bool is_marked = clear_marks(graph->capture, graph->nccl_calls, stream);
  Future parent;
  for (const Held& held : graph->span()) {
    Group* group = held.live_group();
    if (!held.is_recorded && !is_marked) {
      if (group != nullptr) count_operation(*group, held.call.tag);
      continue;
    }
    format::Operation replayed = now;
    replayed.tag = held.call.tag;
    if (is_marked) replayed.tag.flags |= format::kMarked;
    replayed.name = held.call.name;
    replayed.runtime = held.call.runtime;
    replayed.graph = graph->capture;
    replayed.captured_at = held.call.site;
    replayed.part = held.call.part;
    if (replayed.runtime == record::Runtime::nccl) {
      numbers_[count_++] =
          begin_replayed(replayed, group, held.is_child() ? parent : Future()).number();
    } else {
      replayed.state = State::untracked;
      parent = begin_replayed(replayed, group, {});
    }
  }
  if (count_ != 0)
    track_->follow({numbers_.data(), count_}, is_marked ? note_marked_launch : note_start);
}

void Replay::finish(bool was_launched) const {
  if (count_ == 0) return;
  if (was_launched) return track_->follow({numbers_.data(), count_}, note_end);
  const record::Writer& writer = plugin::current_session()->writer;
  for (const uint64_t number : std::span(numbers_).first(count_)) {
    Future(number).finish(false);
    // Its numbers are taken, and the job may try again.
    for (const auto* call : {writer.find_operation(number), find_outermost(number)}) {
      if (call != nullptr) mark_group(writer.find_group(call->group), format::kHadFailedCall);
    }
  }
}

}  // namespace ranktrace::collectives::nccl
