// Compares digests that must be equal on all members of a group.
#pragma once

#include <span>

#include "analysis/model/record.h"

namespace ranktrace::analysis {

struct Vote {
  const Record* rank;
  uint32_t covered;  // Only digests that cover the same can be compared.
  uint32_t digest;
};

struct VoteResult {
  RankSet compared;    // Empty if there are no two to compare.
  RankSet odd;         // Empty unless more than half of the group agree.
  size_t witness = 0;  // A vote that differs from the next, which is the most common.
  size_t usual = 0;

  [[nodiscard]] bool differs() const { return witness != usual; }
};

// The votes are in the order of their ranks.
VoteResult compare(std::span<const Vote> votes, int group_size);

}  // namespace ranktrace::analysis
