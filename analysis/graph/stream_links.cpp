// What a stream waits for on its own GPU. The events by which streams wait for each other are not
// recorded, so a stream that has not started its operation may be behind any that is older.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "analysis/graph/draft.h"
#include "analysis/model/operations.h"

namespace ranktrace::analysis {
namespace {

// Keeps the edges linear in a rank with thousands of posted messages.
constexpr size_t kMaxEarlierMessages = 64;

// By group, the latest collective that any member had completed.
using Completed = std::unordered_map<uint64_t, uint64_t>;

Completed latest_completed(const Draft& draft) {
  Completed completed;
  for (const RankWork& rank : draft.ranks) {
    for (const Work& stream : rank.streams) {
      for (const Operation* operation : stream.operations) completed.try_emplace(operation->group);
    }
  }
  if (completed.empty()) return completed;
  const auto raise = [&](uint64_t group, uint64_t sequence) {
    const auto known = completed.find(group);
    if (known != completed.end()) known->second = std::max(known->second, sequence);
  };
  for (const Record& rank : draft.job.ranks) {
    const int64_t moment = draft.ranks[draft.job.index_of(rank)].moment;
    for (const Group& group : rank.groups) raise(group.id, group.completed);
    for (const Operation& operation : rank.operations) {
      // An abort lets a stream run on, and its operations then seem to complete.
      if (operation.state == State::failed && operation.is_on_gpu()) break;
      if (operation.state == State::completed && operation.is_on_gpu() &&
          operation.channel() == Channel::collective && operation.start_time <= moment &&
          !is_open_at(operation, moment))
        raise(operation.group, operation.sequence);
    }
  }
  return completed;
}

// No peer could have completed it without this rank, so the GPU did start it.
bool have_peers_finished(const Record& rank, const Operation& operation,
                         const Completed& completed) {
  // One that did end later ran after an abort, which another node may have seen as a plain end.
  return operation.state != State::completed &&
         operation.sequence <= completed.at(operation.group) && is_aligned_meeting(rank, operation);
}

// The operations of a replay end together, with the last of them.
bool is_overdue(const Work& stream, const Operation& operation, const Completed& completed) {
  const Record& rank = *stream.actor.rank;
  return have_peers_finished(rank, operation, completed) &&
         std::ranges::all_of(stream.operations, [&](const Operation* other) {
           return !operation.is_replayed_with(*other) ||
                  have_peers_finished(rank, *other, completed);
         });
}

// A GPU that has faulted reports no more ends, so its other streams only seem to wait for peers.
bool link_to_overdue_stream(Draft& draft, size_t rank, const Completed& completed) {
  const std::vector<Work>& streams = draft.ranks[rank].streams;
  const Operation* oldest = nullptr;
  size_t owner = 0;
  size_t count = 0;
  for (size_t index = 0; index < streams.size(); ++index) {
    for (const Operation* operation : streams[index].operations) {
      if (!is_overdue(streams[index], *operation, completed)) continue;
      ++count;
      if (oldest != nullptr && oldest->number < operation->number) continue;
      oldest = operation;
      owner = index;
    }
  }
  if (oldest == nullptr || !draft.ranks[rank].has_current_gpu_states) return false;
  const ActorId stopped = draft.stream_id(rank, owner);
  for (size_t index = 0; index < streams.size(); ++index) {
    if (index != owner) draft.add_need_within_rank(draft.stream_id(rank, index), {stopped});
  }
  Actor& actor = draft.graph.actors[stopped];
  actor.state = ActorState::running;
  actor.operation = oldest;
  actor.overdue_operations = count;
  return true;
}

void link_to_earlier_streams(Draft& draft, size_t rank) {
  const RankWork& work = draft.ranks[rank];
  std::optional<ActorId> first_collective;
  std::map<uint64_t, ActorId> first_of_group;
  std::vector<ActorId> messages;
  for (size_t index = 0; index < work.streams.size(); ++index) {
    const ActorId id = draft.stream_id(rank, index);
    Actor& stream = draft.graph.actors[id];
    const Operation& oldest = *stream.operation;
    const Start start = work.start_of(oldest);
    const auto same_group = first_of_group.find(oldest.group);
    if (!oldest.is_message() && same_group != first_of_group.end()) {
      // NCCL runs a communicator's collectives in order, whatever their streams.
      draft.add_need_within_rank(id, {same_group->second});
    } else if (start != Start::seen && first_collective) {
      draft.add_need_within_rank(id, {*first_collective});
    } else if (start != Start::seen) {
      stream.may_wait_for = messages;
      if (start == Start::not_yet)
        stream.state = messages.empty() ? ActorState::running : ActorState::polling;
    }
    if (!oldest.is_message()) {
      first_collective = first_collective.value_or(id);
      first_of_group.try_emplace(oldest.group, id);
    } else if (messages.size() < kMaxEarlierMessages) {
      messages.push_back(id);
    }
  }
}

}  // namespace

void link_streams_within_ranks(Draft& draft) {
  const Completed completed = latest_completed(draft);
  for (size_t rank = 0; rank < draft.ranks.size(); ++rank) {
    if (!link_to_overdue_stream(draft, rank, completed)) link_to_earlier_streams(draft, rank);
  }
}

}  // namespace ranktrace::analysis
