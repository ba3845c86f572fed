// Picks the dumps of one job.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analysis/load/flight/reconcile.h"
#include "analysis/model/operations.h"
#include "common/text.h"
#include "common/timing.h"

namespace ranktrace::analysis::flight {
namespace {

int64_t last_call_time(const Dump& dump) {
  const auto& operations = dump.record.operations;
  return operations.empty() ? 0 : operations.back().start_time;
}

// Of two dumps that end in the same call, the one that shows more.
auto merit_of(const Dump* dump) {
  const auto& operations = dump->record.operations;
  const bool has_failed = std::any_of(operations.begin(), operations.end(),
                                      [](const auto& each) { return each.state == State::failed; });
  return std::tuple(last_call_time(*dump), has_failed, dump->record.copy_time,
                    !operations.empty() && operations.back().site);
}

// Files with one prefix in one folder belong together. Such a series is of another job if it has
// another dump of some rank than a later series has.
Dumps choose_latest(std::vector<Dump>& dumps, Dumps& others) {
  std::map<std::string_view, Dumps> by_series;
  for (Dump& dump : dumps) by_series[dump.series].push_back(&dump);
  std::multimap<int64_t, const Dumps*, std::greater<>> by_time;
  for (const auto& [name, series] : by_series) {
    int64_t time = 0;
    for (const Dump* dump : series) time = std::max(time, last_call_time(*dump));
    by_time.emplace(time, &series);
  }
  std::map<int, Dump*> by_rank;
  for (const auto& [time, series] : by_time) {
    if (std::any_of(series->begin(), series->end(), [&](const Dump* dump) {
          const auto taken = by_rank.find(dump->record.rank());
          return taken != by_rank.end() && last_call_time(*taken->second) != last_call_time(*dump);
        })) {
      others.push_back(series->front());
      continue;
    }
    for (Dump* dump : *series) {
      Dump*& best = by_rank[dump->record.rank()];
      if (best == nullptr || merit_of(dump) > merit_of(best)) best = dump;
    }
  }
  Dumps chosen;
  for (const auto& [rank, dump] : by_rank) chosen.push_back(dump);
  return chosen;
}

// By group and number, when the group's latest caller began each collective.
using StartTimes = std::map<std::pair<uint64_t, uint64_t>, int64_t>;

StartTimes latest_start_times(const Dumps& latest_first) {
  StartTimes times;
  std::set<uint64_t> seen;
  for (const Dump* dump : latest_first) {
    std::set<uint64_t> own;
    for (const Group& group : dump->record.groups) {
      if (group.collectives > 0 && seen.insert(group.id).second) own.insert(group.id);
    }
    if (own.empty()) continue;
    for (const Operation& operation : dump->record.operations) {
      if (operation.channel() == Channel::collective && own.contains(operation.group))
        times[{operation.group, operation.sequence}] = operation.start_time;
    }
  }
  return times;
}

// No member can finish such a collective before another has begun it.
bool ran_earlier(const Record& rank, const StartTimes& times) {
  for (const Operation& operation : rank.operations) {
    const Group* group = rank.find_group(operation.group);
    if (operation.state != State::completed || operation.end_time == 0 || group == nullptr ||
        group->has(format::kUnaligned) || !synchronizes(operation, *group))
      continue;
    const auto other = times.find({operation.group, operation.sequence});
    if (other != times.end()) return operation.end_time + timing::kWallClockSkew < other->second;
  }
  return false;
}

// Each run writes over the files of the last, but not that of a rank which has died.
void drop_leftovers(Dumps& dumps, Job& job) {
  Dumps latest_first = dumps;
  std::stable_sort(latest_first.begin(), latest_first.end(),
                   [](const Dump* left, const Dump* right) {
                     return last_call_time(*left) > last_call_time(*right);
                   });
  const Dump& latest = *latest_first.front();
  const StartTimes times = latest_start_times(latest_first);
  std::erase_if(dumps, [&](const Dump* dump) {
    const int size = dump->record.identity.world_size;
    const int latest_size = latest.record.identity.world_size;
    const bool has_other_size =
        latest.knows_world && (dump->knows_world ? size != latest_size : size > latest_size);
    if (dump == &latest || (!has_other_size && !ran_earlier(dump->record, times))) return false;
    job.unreadable.push_back(
        {dump->record.path, has_other_size
                                ? "it is left from a job of another size"
                                : "it is left from an earlier job, or its host's clock is behind"});
    return true;
  });
}

}  // namespace

Job join_dumps(std::vector<Dump> dumps) {
  Job job;
  if (dumps.empty()) return job;
  Dumps others;
  Dumps chosen = choose_latest(dumps, others);
  drop_leftovers(chosen, job);
  job.folder = common::folder_of(chosen.front()->record.path);
  for (const Dump* other : others) job.earlier_jobs.push_back(other->series + "*");
  for (const Dump* dump : chosen)
    job.world_size = std::max(job.world_size, dump->record.identity.world_size);
  reconcile(chosen, job);
  return job;
}

}  // namespace ranktrace::analysis::flight
