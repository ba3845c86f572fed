// The ranks' collectives, aligned by group and sequence number.
#pragma once

#include <algorithm>
#include <map>

#include "analysis/model/job.h"

namespace ranktrace::analysis {

struct Call {
  const Record* rank;
  const Operation* operation;
};

// Whether all the calls of one collective pass a test. They lie far apart in memory, so that a walk
// over them would spend most of its time waiting for each.
template <typename Test>
bool are_all(const std::vector<Call>& calls, Test test) {
  constexpr size_t kAhead = 8;
  for (size_t index = 0; index < calls.size(); ++index) {
    const Operation& later = *calls[std::min(index + kAhead, calls.size() - 1)].operation;
    __builtin_prefetch(&later.group);
    __builtin_prefetch(&later.tag.shape);
    __builtin_prefetch(&later.state);
    __builtin_prefetch(&later.site);
    if (!test(*calls[index].operation)) return false;
  }
  return true;
}

struct AlignedGroup {
  std::vector<std::pair<const Record*, const Group*>> members;  // Those with a record of it.
  std::map<std::pair<record::Channel, uint64_t>, std::vector<Call>> calls;

  [[nodiscard]] const Group& group() const { return *members.front().second; }
};

// By group. Those whose numbers need not agree are left out.
using Alignment = std::map<uint64_t, AlignedGroup>;

Alignment align(const Job& job);

// A call that its runtime refused, and that the rank survived, has shifted its numbers on that
// group. Marks such groups as unaligned on all ranks.
void mark_shifted_groups(Job& job);

}  // namespace ranktrace::analysis
