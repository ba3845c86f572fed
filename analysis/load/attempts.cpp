#include "analysis/load/attempts.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/hash.h"

namespace ranktrace::analysis {
namespace {

// One start of a job on one node.
struct Attempt {
  std::vector<Record*> records;
  std::set<int> ranks;
  int64_t start = INT64_MAX;  // By its host's clock.
  uint64_t meeting = 0;       // Only if another node was there too.

  [[nodiscard]] const record::format::Identity& identity() const {
    return records.front()->identity;
  }
  [[nodiscard]] const std::string& host() const { return records.front()->host; }
  [[nodiscard]] uint64_t job_key() const { return meeting != 0 ? meeting : identity().attempt; }
};

// The latest first, as far as the hosts' clocks agree.
std::vector<Attempt> group_by_attempt(std::vector<Record>& records) {
  std::map<std::pair<uint64_t, int>, Attempt> by_id;
  for (Record& one : records) {
    const auto& identity = one.identity;
    Attempt& attempt = by_id[{identity.attempt, identity.world_size}];
    attempt.records.push_back(&one);
    attempt.ranks.insert(identity.rank);
    attempt.start = std::min(attempt.start, identity.start_wall_time);
    if (one.meeting.id != 0)
      attempt.meeting = common::mix(one.meeting.id, uint64_t{0} + identity.world_size);
  }
  std::map<uint64_t, int> nodes_at;
  for (const auto& [id, attempt] : by_id) ++nodes_at[attempt.meeting];
  std::vector<Attempt> attempts;
  attempts.reserve(by_id.size());
  for (auto& [id, attempt] : by_id) {
    if (nodes_at[attempt.meeting] == 1) attempt.meeting = 0;
    attempts.push_back(std::move(attempt));
  }
  std::sort(attempts.begin(), attempts.end(),
            [](const Attempt& left, const Attempt& right) { return left.start > right.start; });
  return attempts;
}

// A job is over once any of its hosts has started another, whatever the others' clocks say.
const Attempt& choose_latest(const std::vector<Attempt>& attempts) {
  std::map<std::string_view, uint64_t> latest_of_host;
  std::set<uint64_t> superseded;
  for (const Attempt& attempt : attempts) {
    const auto latest = latest_of_host.try_emplace(attempt.host(), attempt.job_key()).first;
    if (latest->second != attempt.job_key()) superseded.insert(attempt.job_key());
  }
  const auto found = std::find_if(attempts.begin(), attempts.end(), [&](const Attempt& attempt) {
    return !superseded.contains(attempt.job_key());
  });
  return found == attempts.end() ? attempts.front() : *found;
}

// Nodes that shared no folder have only their launcher's token. Each one's latest attempt counts,
// provided that all made equally many, and each on one host, whose clock puts them in order.
std::set<const Attempt*> join_by_token(const std::vector<Attempt>& attempts,
                                       const Attempt& latest) {
  std::set<const Attempt*> joined{&latest};
  if (latest.identity().job == 0) return joined;
  std::map<int, std::vector<const Attempt*>> by_lowest_rank;
  for (const Attempt& attempt : attempts) {
    if (attempt.meeting == 0 && attempt.identity().job == latest.identity().job &&
        attempt.identity().world_size == latest.identity().world_size)
      by_lowest_rank[*attempt.ranks.begin()].push_back(&attempt);
  }
  const auto is_in_order = [](const std::vector<const Attempt*>& row) {
    return std::all_of(row.begin(), row.end(),
                       [&](const Attempt* each) { return each->host() == row.front()->host(); });
  };
  const std::vector<const Attempt*>& own = by_lowest_rank[*latest.ranks.begin()];
  if (!is_in_order(own)) return joined;
  std::set<int> taken = latest.ranks;
  for (const auto& [lowest, row] : by_lowest_rank) {
    const std::set<int>& ranks = row.front()->ranks;
    const bool overlaps =
        std::any_of(ranks.begin(), ranks.end(), [&](int rank) { return taken.contains(rank); });
    if (overlaps || row.size() != own.size() || !is_in_order(row)) continue;
    taken.insert(ranks.begin(), ranks.end());
    joined.insert(row.front());
  }
  return joined;
}

// torchrun lives on through its restarts. An attempt of mere wrappers is none of them.
std::vector<Record*> first_attempt_of(const std::vector<Attempt>& attempts, const LatestJob& job) {
  const auto launcher_of = [](const record::format::Identity& identity) {
    return std::tuple(identity.node, identity.launcher_pid, identity.launcher_start_ticks);
  };
  std::set<decltype(launcher_of({}))> launchers;
  std::set<uint64_t> latest;
  for (const Record* one : job.records) {
    if (one->identity.launcher == record::Launcher::torchrun)
      launchers.insert(launcher_of(one->identity));
    latest.insert(one->identity.attempt);
  }
  const auto is_wrapper = [](const Record* one) { return one->end.how == Ending::exec; };
  std::set<uint64_t> first_jobs;
  for (auto at = attempts.rbegin(); at != attempts.rend(); ++at) {
    if (std::ranges::all_of(at->records, is_wrapper) ||
        launchers.erase(launcher_of(at->identity())) == 0 ||
        latest.contains(at->identity().attempt))
      continue;
    first_jobs.insert(at->job_key());
    if (at->meeting != 0) break;  // It names all the nodes of that attempt.
  }
  std::vector<Record*> records;
  for (const Attempt& attempt : attempts) {
    if (first_jobs.contains(attempt.job_key()) && !latest.contains(attempt.identity().attempt))
      records.insert(records.end(), attempt.records.begin(), attempt.records.end());
  }
  return records;
}

}  // namespace

LatestJob find_latest_job(std::vector<Record>& records) {
  LatestJob job;
  const std::vector<Attempt> attempts = group_by_attempt(records);
  if (attempts.empty()) return job;
  const Attempt& latest = choose_latest(attempts);
  const auto by_token =
      latest.meeting == 0 ? join_by_token(attempts, latest) : std::set<const Attempt*>();
  std::set<uint64_t> named;
  for (const Attempt& attempt : attempts) {
    if (by_token.contains(&attempt) || (latest.meeting != 0 && attempt.meeting == latest.meeting)) {
      job.records.insert(job.records.end(), attempt.records.begin(), attempt.records.end());
    } else if (named.insert(attempt.job_key()).second) {
      job.of_others.push_back(attempt.records.front());
    }
  }
  if (!job.of_others.empty()) job.of_first_attempt = first_attempt_of(attempts, job);
  return job;
}

}  // namespace ranktrace::analysis
