// The ranks' collectives, aligned by group and sequence number.
#pragma once

#include <map>

#include "analysis/model/job.h"

namespace ranktrace::analysis {

struct Call {
  const Record* rank;
  const Operation* operation;
};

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
