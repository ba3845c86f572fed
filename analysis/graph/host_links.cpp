// What a rank's leading thread waits for within its rank. Where a host blocks says nothing by
// itself, since a victim's may block in any CUDA call, or run on; its unfinished work does.
#include <algorithm>
#include <map>
#include <utility>

#include "analysis/graph/draft.h"
#include "analysis/knowledge/unrecorded_calls.h"

namespace ranktrace::analysis {
namespace {

constexpr size_t kMaxTwins = 64;

// Ranks that run the same program, each with its own peers, have equal keys at the same place.
using MessageKey = std::tuple<std::string_view, Channel, int, uint64_t, int64_t, int64_t>;

// The ranks whose GPUs have run on past an unfinished message.
using Overtakers = std::map<MessageKey, std::vector<const Record*>>;

MessageKey message_key(const Record& rank, const Operation& message) {
  const Group* group = rank.find_group(message.group);
  return {group == nullptr ? std::string_view() : group->name,
          message.channel(),
          message.tag.peer,
          message.sequence,
          message.tag.send.count,
          message.tag.receive.count};
}

Overtakers find_overtakers(const Draft& draft) {
  Overtakers overtakers;
  for (const Record& rank : draft.job.ranks) {
    const RankWork& work = draft.ranks[draft.job.index_of(rank)];
    for (const Work& stream : work.streams) {
      const Operation& oldest = *stream.operations.front();
      if (work.is_only_posted(oldest)) overtakers[message_key(rank, oldest)].push_back(&rank);
    }
  }
  return overtakers;
}

bool is_ahead_of(const Record& twin, const Record& rank) {
  return std::any_of(rank.groups.begin(), rank.groups.end(), [&](const Group& own) {
    const Group* other = twin.find_group(own.id);
    return other != nullptr && !own.has(format::kUnaligned) && other->collectives > own.collectives;
  });
}

// A rank with the same message unfinished has got past the place where this one is, so the program
// does not wait for the message there.
bool has_twin_gone_on(const Record& rank, const Operation& message, const Overtakers& overtakers) {
  const auto found = overtakers.find(message_key(rank, message));
  if (found == overtakers.end()) return false;
  // The nearest ranks are the likeliest to share a group.
  const auto& twins = found->second;
  const size_t own = std::lower_bound(twins.begin(), twins.end(), &rank) - twins.begin();
  return std::any_of(twins.begin() + (own - std::min(own, kMaxTwins)),
                     twins.begin() + std::min(own + kMaxTwins, twins.size()),
                     [&](const Record* twin) { return is_ahead_of(*twin, rank); });
}

// Whether the leading thread is seen where a wait for the GPU would hold it, or cannot be seen.
bool may_be_held_by(const Actor& leader, const Operation& operation) {
  return leader.rank->is_imported() || is_in_cuda_call(*leader.rank, leader.snapshot) ||
         shows_wait_for(leader.snapshot, operation);
}

void link_to_other_threads(Draft& draft, size_t rank) {
  Actor& leader = draft.graph.actors[rank];
  for (size_t index = 0; index < draft.ranks[rank].other_threads.size(); ++index) {
    const ActorId other = draft.thread_id(rank, index);
    if (leader.state == ActorState::blocked) {
      // Once free, the other thread might make what this one's peers lack.
      draft.add_need_within_rank(rank, {other});
      continue;
    }
    leader.may_wait_for.push_back(other);
    if (std::exchange(leader.state, ActorState::polling) == ActorState::running)
      leader.operation = draft.graph.actors[other].operation;
  }
}

void link_to_streams(Draft& draft, size_t rank, const Overtakers& overtakers) {
  const RankWork& work = draft.ranks[rank];
  Actor& leader = draft.graph.actors[rank];
  const bool has_collective =
      std::any_of(work.streams.begin(), work.streams.end(), [](const Work& stream) {
        return std::any_of(stream.operations.begin(), stream.operations.end(),
                           [](const Operation* each) { return !each->is_message(); });
      });
  std::vector<ActorId> awaited;
  const Operation* first_posted = nullptr;
  for (size_t index = 0; index < work.streams.size(); ++index) {
    const auto& operations = work.streams[index].operations;
    const Operation& oldest = *operations.front();
    if (!has_collective && has_twin_gone_on(*leader.rank, oldest, overtakers)) continue;
    const bool has_only_messages = std::all_of(operations.begin(), operations.end(),
                                               [](const auto* each) { return each->is_message(); });
    const bool is_awaited = work.is_only_posted(oldest)
                                ? !has_collective && is_in_cuda_call(*leader.rank, leader.snapshot)
                                : may_be_held_by(leader, oldest);
    if (!has_only_messages || is_awaited) {
      if (awaited.empty() && leader.state != ActorState::blocked) leader.operation = &oldest;
      awaited.push_back(draft.stream_id(rank, index));
    } else {
      if (first_posted == nullptr) first_posted = &oldest;
      leader.may_wait_for.push_back(draft.stream_id(rank, index));
    }
  }
  if (!awaited.empty()) {
    leader.state = ActorState::blocked;
    draft.add_need_within_rank(rank, std::move(awaited));
  } else if (first_posted != nullptr && leader.state == ActorState::running) {
    leader.state = ActorState::polling;
    leader.operation = first_posted;
  }
}

}  // namespace

void link_hosts_to_their_work(Draft& draft) {
  const Overtakers overtakers = find_overtakers(draft);
  for (size_t rank = 0; rank < draft.ranks.size(); ++rank) {
    link_to_other_threads(draft, rank);
    link_to_streams(draft, rank, overtakers);
    Actor& leader = draft.graph.actors[rank];
    const bool is_outside =
        leader.state == ActorState::running || leader.state == ActorState::polling;
    if (!is_outside || leader.is_stopped) continue;
    if (may_be_in_cuda_call(*leader.rank, leader.snapshot)) leader.gap = Gap::Why::gpu_work_unseen;
    if (leader.rank->may_hide_work) leader.gap = Gap::Why::hidden_work;
  }
}

}  // namespace ranktrace::analysis
