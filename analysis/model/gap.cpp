#include "analysis/model/gap.h"

#include <algorithm>
#include <map>

namespace ranktrace::analysis {

RankSet sorted_once(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

std::vector<Gap> merged(std::vector<Gap> gaps) {
  std::map<std::pair<Gap::Why, uint64_t>, std::vector<int>> ranks_by_reason;
  for (const Gap& gap : gaps) {
    std::vector<int>& ranks = ranks_by_reason[{gap.why, gap.group}];
    ranks.insert(ranks.end(), gap.ranks.begin(), gap.ranks.end());
  }
  gaps.clear();
  for (auto& [reason, ranks] : ranks_by_reason)
    gaps.push_back({reason.first, sorted_once(std::move(ranks)), reason.second});
  return gaps;
}

}  // namespace ranktrace::analysis
