#include "analysis/graph/alignment.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "analysis/knowledge/evidence.h"

namespace ranktrace::analysis {
namespace {

// Room for more would be wasted on the calls that only one rank's history reaches.
constexpr size_t kUsualCalls = 256;

bool has_survived_failure(const Record& rank, const Group& group) {
  if (fatal_error(rank) == nullptr && !lost_its_peers(rank)) return true;
  bool has_failed = false;
  for (const Operation& operation : rank.operations) {
    if (operation.group != group.id || !is_communication(operation)) continue;
    if (has_failed && operation.state == State::completed) return true;
    has_failed = has_failed || operation.state == State::failed;
  }
  return !has_failed;
}

void add_calls(const Record& rank, Alignment& alignment) {
  // A rank's calls on a group come in order, so each belongs right after the one before.
  struct Cursor {
    AlignedGroup* group;
    decltype(AlignedGroup::calls)::iterator next;
  };
  std::unordered_map<uint64_t, Cursor> cursors;
  for (const Operation& operation : rank.operations) {
    if (operation.channel() > record::Channel::collective || operation.sequence == 0) continue;
    const auto [entry, is_new] = cursors.try_emplace(operation.group);
    Cursor& cursor = entry->second;
    if (const auto group = is_new ? alignment.find(operation.group) : alignment.end();
        group != alignment.end())
      cursor = {&group->second, group->second.calls.begin()};
    if (cursor.group == nullptr) continue;
    auto& calls = cursor.group->calls;
    const std::pair key(operation.channel(), operation.sequence);
    if (cursor.next == calls.end() || cursor.next->first != key) {
      cursor.next = calls.try_emplace(cursor.next, key);
      cursor.next->second.reserve(std::min(cursor.group->members.size(), kUsualCalls));
    }
    (cursor.next++)->second.push_back({&rank, &operation});
  }
}

}  // namespace

Alignment align(const Job& job) {
  Alignment alignment;
  for (const Record& rank : job.ranks) {
    for (const Group& group : rank.groups) {
      if (group.size > 1 && !group.has(format::kUnaligned))
        alignment[group.id].members.emplace_back(&rank, &group);
    }
  }
  for (const Record& rank : job.ranks) add_calls(rank, alignment);
  return alignment;
}

void mark_shifted_groups(Job& job) {
  std::set<uint64_t> shifted;
  for (const Record& rank : job.ranks) {
    for (const Group& group : rank.groups) {
      if (group.has(format::kUnaligned) ||
          (group.has(format::kHadFailedCall) && has_survived_failure(rank, group))) {
        shifted.insert(group.id);
      }
    }
  }
  for (Record& rank : job.ranks) {
    for (Group& group : rank.groups) {
      if (shifted.contains(group.id)) group.flags |= format::kUnaligned;
    }
  }
}

}  // namespace ranktrace::analysis
