#include "analysis/model/job.h"

#include <algorithm>

namespace ranktrace::analysis {

const Record* Job::find(int rank) const {
  if (rank >= 0 && rank < std::ssize(ranks) && ranks[rank].rank() == rank) return &ranks[rank];
  const auto found =
      std::lower_bound(ranks.begin(), ranks.end(), rank,
                       [](const Record& one, int wanted) { return one.rank() < wanted; });
  return found != ranks.end() && found->rank() == rank ? &*found : nullptr;
}

std::vector<int> Job::missing_ranks() const {
  std::vector<int> missing;
  if (std::ssize(ranks) == world_size) return missing;
  auto next = ranks.begin();
  for (int rank = 0; rank < world_size; ++rank) {
    if (next != ranks.end() && next->rank() == rank) {
      ++next;
    } else {
      missing.push_back(rank);
    }
  }
  return missing;
}

}  // namespace ranktrace::analysis
