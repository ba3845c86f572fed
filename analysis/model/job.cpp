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

const Record* Job::find_cut_off() const {
  if (std::ssize(ranks) == world_size || !silent_hosts.empty()) return nullptr;
  const auto found = std::ranges::find_if(
      ranks, [](const Record& rank) { return rank.meeting.store_loss != format::StoreLoss::none; });
  return found == ranks.end() ? nullptr : &*found;
}

bool Job::spans_nodes() const {
  return std::ranges::any_of(ranks, [](const Record& rank) { return rank.meeting.round != 0; });
}

bool Job::declares(Gap::Why why) const {
  return std::any_of(declared_gaps.begin(), declared_gaps.end(),
                     [&](const Gap& gap) { return gap.why == why; });
}

std::vector<Gap> Job::gaps() const {
  using Why = Gap::Why;
  std::vector<Gap> found = declared_gaps;
  RankSet silent;
  for (const SilentHost& host : silent_hosts)
    silent.insert(silent.end(), host.ranks.begin(), host.ranks.end());
  silent = sorted_once(std::move(silent));
  RankSet absent = missing_ranks();
  std::erase_if(absent,
                [&](int rank) { return std::binary_search(silent.begin(), silent.end(), rank); });
  if (!silent.empty()) found.push_back({Why::silent_node, std::move(silent)});
  if (!absent.empty()) found.push_back({Why::no_record, std::move(absent)});

  for (const Record& rank : ranks) {
    const auto add = [&](Why why, uint64_t group = 0) {
      found.push_back({why, {rank.rank()}, group});
    };
    const auto& operations = rank.operations;
    if (rank.doubt) add(*rank.doubt);
    if (rank.may_hide_work) add(Why::hidden_work);
    if (rank.dropped.groups != 0) add(Why::dropped);
    if (rank.is_shortened) {
      add(Why::history_unread);
    } else if (!operations.empty() && operations.front().number > 1) {
      add(Why::history_cut);
    }
    if (rank.unknown_parts != 0) {
      const bool knows_calls =
          std::all_of(operations.begin(), operations.end(),
                      [](const Operation& operation) { return operation.is_understood; });
      add(knows_calls ? Why::unknown_value : Why::unknown_call);
    }
    for (const Group& group : rank.groups) {
      if (group.has(format::kUnaligned) && group.size != 1) add(Why::unaligned_group, group.id);
    }
  }
  return merged(std::move(found));
}

}  // namespace ranktrace::analysis
