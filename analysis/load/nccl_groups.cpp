#include "analysis/load/nccl_groups.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>
#include <utility>

namespace ranktrace::analysis {
namespace {

constexpr int kUnknown = -1;

struct Membership {
  Record* rank;
  Group* group;
};

void resolve_aliases(Job& job) {
  for (Record& rank : job.ranks) {
    std::erase_if(rank.groups, [&](const Group& group) {
      if (group.has(format::kAlias)) job.group_aliases[group.id] = group.digest;
      return group.has(format::kAlias);
    });
  }
  if (job.group_aliases.empty()) return;
  for (Record& rank : job.ranks) {
    for (Group& group : rank.groups) group.id = unaliased(job, group.id);
    for (Operation& operation : rank.operations) operation.group = unaliased(job, operation.group);
  }
}

// The torch group whose operation made or used the communicator.
const Group* enclosing_group(const Membership& member) {
  for (const Operation& operation : member.rank->operations) {
    if (operation.group != member.group->id) continue;
    const Operation* parent = member.rank->find_operation(operation.parent);
    if (parent != nullptr) return member.rank->find_group(parent->group);
  }
  return nullptr;
}

// Takes the guess only if every known member agrees with it.
void fill_from(std::vector<int>& members, const Members& guess) {
  std::vector<int> filled = members;
  for (int index = 0; index < static_cast<int>(members.size()); ++index) {
    filled[index] = guess.at(index);
    if (members[index] != kUnknown && members[index] != filled[index]) return;
  }
  members = std::move(filled);
}

void fill_absent(std::vector<int>& members, const Membership& witness, int world_size) {
  const auto absent = std::count(members.begin(), members.end(), kUnknown);
  if (absent == 0) return;
  if (const Group* outer = enclosing_group(witness);
      outer != nullptr && outer->size == witness.group->size) {
    return fill_from(members, outer->members);
  }
  if (witness.group->size != world_size) return;
  fill_from(members, {{{0, world_size, 1}}});
  if (const auto gap = std::find(members.begin(), members.end(), kUnknown);
      absent == 1 && gap != members.end()) {
    const int64_t all = int64_t{world_size} * (world_size - 1) / 2;
    *gap = static_cast<int>(all - std::accumulate(members.begin(), members.end(), int64_t{1}));
  }
}

Members as_runs(const std::vector<int>& ranks) {
  Members members;
  for (const int rank : ranks) {
    format::RankRun* last = members.runs.empty() ? nullptr : &members.runs.back();
    if (last != nullptr && last->count == 1) last->stride = rank - last->first;
    if (last != nullptr && last->first + last->count * last->stride == rank) {
      ++last->count;
    } else {
      members.runs.push_back({rank, 1, 1});
    }
  }
  return members;
}

void join(const std::vector<Membership>& memberships, const Job& job) {
  const int size = memberships.front().group->size;
  // One process may drive several of a node's GPUs.
  constexpr int kMaxRanksOfProcess = 64;
  if (size <= 0 || size / kMaxRanksOfProcess > job.world_size) return;
  std::vector<int> members(size, kUnknown);
  uint8_t shared_flags = 0;
  bool is_consistent = true;
  for (const auto& [rank, group] : memberships) {
    shared_flags |= group->flags & format::kUnaligned;
    is_consistent = is_consistent && group->size == size && group->own_rank >= 0 &&
                    group->own_rank < size &&
                    std::exchange(members[group->own_rank], rank->rank()) == kUnknown;
  }
  if (is_consistent && shared_flags == 0) fill_absent(members, memberships.front(), job.world_size);
  const Members runs = is_consistent ? as_runs(members) : Members{};
  for (const auto& [rank, group] : memberships) {
    group->members = runs;
    if (!is_consistent) group->flags |= format::kUnaligned;
  }
}

// Of several children, the one that says most about the parent.
int weight_of(State state) {
  switch (state) {
    case State::completed: return 0;
    case State::untracked: return 1;
    case State::captured: return 2;
    case State::failed: return 4;
    default: return 3;
  }
}

}  // namespace

uint64_t unaliased(const Job& job, uint64_t group) {
  const auto found = job.group_aliases.find(group);
  return found == job.group_aliases.end() ? group : found->second;
}

void join_nccl_groups(Job& job) {
  resolve_aliases(job);
  std::unordered_map<uint64_t, std::vector<Membership>> by_id;
  for (Record& rank : job.ranks) {
    for (Group& group : rank.groups) {
      if (group.runtime == Runtime::nccl || group.has(format::kJoined))
        by_id[group.id].push_back({&rank, &group});
    }
  }
  for (const auto& [id, memberships] : by_id) join(memberships, job);
}

void adopt_nccl_states(Record& rank) {
  std::map<uint64_t, const Operation*> decisive;
  for (const Operation& child : rank.operations) {
    // A communicator that is made on the way says nothing about the work itself.
    if (child.runtime != Runtime::nccl || child.parent == 0 ||
        (child.tag.flags & format::kNonBlocking) == 0) {
      continue;
    }
    const Operation*& held = decisive[child.parent];
    if (held == nullptr || weight_of(child.state) > weight_of(held->state) ||
        (child.state == held->state && child.state != State::posted))
      held = &child;
  }
  if (decisive.empty()) return;
  for (Operation& parent : rank.operations) {
    const auto child = decisive.find(parent.number);
    if (child == decisive.end() || parent.state != State::untracked) continue;
    parent.state = child->second->state;
    parent.tag.flags |= format::kNonBlocking;
    parent.end_time = child->second->end_time;
    parent.stream = child->second->stream;
    parent.start_on_gpu = child->second->start_on_gpu;
    parent.gpu_start_time = child->second->gpu_start_time;
  }
}

}  // namespace ranktrace::analysis
