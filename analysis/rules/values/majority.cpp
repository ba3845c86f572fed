#include "analysis/rules/values/majority.h"

#include <algorithm>
#include <map>

namespace ranktrace::analysis {
namespace {

// The index of the first vote with the most common key, and how many have that.
template <typename Key>
std::pair<size_t, int> most_common(std::span<const Vote> votes, Key key) {
  std::map<uint32_t, std::pair<size_t, int>> counts;
  std::pair<size_t, int> most{};
  for (size_t index = 0; index < votes.size(); ++index) {
    const std::optional<uint32_t> own = key(votes[index]);
    if (!own) continue;
    auto& count = counts.try_emplace(*own, index, 0).first->second;
    if (++count.second > most.second) most = count;
  }
  return most;
}

}  // namespace

VoteResult compare(std::span<const Vote> votes, int group_size) {
  const auto [example, comparable] =
      most_common(votes, [](const Vote& vote) { return vote.covered; });
  if (comparable < 2) return {};
  const uint32_t covered = votes[example].covered;
  const auto [usual, agreeing] = most_common(votes, [&](const Vote& vote) {
    return vote.covered == covered ? std::optional(vote.digest) : std::nullopt;
  });
  VoteResult comparison{.witness = usual, .usual = usual};
  for (size_t index = 0; index < votes.size(); ++index) {
    const Vote& vote = votes[index];
    if (vote.covered != covered) continue;
    comparison.compared.push_back(vote.rank->rank());
    if (vote.digest == votes[usual].digest) continue;
    if (!comparison.differs()) comparison.witness = index;
    if (agreeing * 2 > group_size) comparison.odd.push_back(vote.rank->rank());
  }
  return comparison;
}

}  // namespace ranktrace::analysis
