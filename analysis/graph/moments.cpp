#include "analysis/graph/moments.h"

#include <algorithm>
#include <set>

#include "analysis/graph/rank_work.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/knowledge/symptoms.h"
#include "analysis/model/operations.h"
#include "common/timing.h"

namespace ranktrace::analysis {
namespace {

// A collective in which all wait for all ends at about the same time on each member, so the time
// since its end means the same on any clock.
using SharedEnd = std::pair<uint64_t, uint64_t>;

template <typename Key>
void lower(std::map<Key, int64_t>& values, const Key& key, int64_t value) {
  int64_t& known = values.try_emplace(key, value).first->second;
  known = std::min(known, value);
}

// From the last shared end on each of the rank's groups.
void add_times_until(const Record& rank, int64_t timeout, std::map<SharedEnd, int64_t>& times) {
  std::set<uint64_t> groups;
  for (auto at = rank.operations.rbegin(); at != rank.operations.rend(); ++at) {
    if (at->state == State::completed && at->end_time < timeout && is_aligned_meeting(rank, *at) &&
        groups.insert(at->group).second)
      lower(times, {at->group, at->sequence}, timeout - at->end_time);
  }
}

}  // namespace

std::map<uint64_t, int64_t> first_trouble_by_node(const Job& job) {
  std::map<uint64_t, int64_t> by_node;
  // A job may catch a timeout and finish. One on its way out was no plan, whatever the status.
  const auto gave_up_while_leaving = [](const Record& rank) {
    return give_up_time(rank).value_or(0) > departure_time(rank).value_or(INT64_MAX);
  };
  if (has_finished(job) && std::ranges::none_of(job.ranks, gave_up_while_leaving)) return by_node;
  std::map<SharedEnd, int64_t> until_timeout;
  std::set<uint64_t> nodes;
  for (const Record& rank : job.ranks) {
    nodes.insert(rank.identity.node);
    const auto time = trouble_time(rank);
    if (!time) continue;
    lower(by_node, rank.identity.node, *time);
    if (!rank.is_imported() && has_timed_out(rank)) add_times_until(rank, *time, until_timeout);
  }
  if (nodes.size() == 1 || until_timeout.empty()) return by_node;

  // The rank that was awaited may have come after all, when the others had given up.
  for (const Record& rank : job.ranks) {
    const Operation* shared = find_latest(rank, [&](const Operation& each) {
      return each.state == State::completed && each.channel() == Channel::collective &&
             until_timeout.contains({each.group, each.sequence});
    });
    if (shared == nullptr) continue;
    const int64_t time = shared->end_time + until_timeout.at({shared->group, shared->sequence}) +
                         timing::kSharedEndSkew;
    const auto is_later = [&](const Operation& each) {
      return std::max(each.start_time, each.end_time) > time;
    };
    if (find_latest(rank, is_later) != nullptr) lower(by_node, rank.identity.node, time);
  }
  return by_node;
}

}  // namespace ranktrace::analysis
