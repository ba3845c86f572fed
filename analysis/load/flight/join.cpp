// Picks the dumps of one job, and fills in what each lacks from the others.
#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analysis/graph/alignment.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/load/flight/dump.h"
#include "common/clock.h"
#include "common/text.h"

namespace ranktrace::analysis::flight {
namespace {

using Dumps = std::vector<Dump*>;

// The hosts' clocks are trusted this far.
constexpr int64_t kMaxSkew = 30 * common::kSecond;

int64_t last_call_time(const Dump& dump) {
  const auto& operations = dump.record.operations;
  return operations.empty() ? 0 : operations.back().start_time;
}

// Of two dumps that end in the same call, a copy's file time says less than the original's.
auto merit_of(const Dump* dump) {
  const auto& operations = dump->record.operations;
  const bool has_failed = std::any_of(operations.begin(), operations.end(),
                                      [](const auto& each) { return each.state == State::failed; });
  return std::tuple(last_call_time(*dump), has_failed,
                    !operations.empty() && operations.back().site, -dump->record.copy_time);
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
    if (other != times.end()) return operation.end_time + kMaxSkew < other->second;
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

struct GroupFacts {
  size_t generations = 0;
  uint64_t made = 0;  // By the member that is furthest.
  uint64_t ended = 0;
};

std::map<uint64_t, GroupFacts> gather_facts(const Dumps& dumps) {
  std::map<uint64_t, GroupFacts> facts;
  for (const Dump* dump : dumps) {
    const Record& rank = dump->record;
    std::map<uint64_t, uint64_t> first_open;
    for (const Operation& operation : rank.operations) {
      const bool is_open = operation.state == State::posted || operation.state == State::failed;
      if (is_open && operation.channel() == Channel::collective)
        first_open.try_emplace(operation.group, operation.sequence);
    }
    for (size_t index = 0; index < rank.groups.size(); ++index) {
      const Group& group = rank.groups[index];
      GroupFacts& known = facts[group.id];
      const auto open = first_open.find(group.id);
      known.generations = std::max(known.generations, dump->generations[index]);
      known.made = std::max(known.made, group.collectives);
      known.ended =
          std::max(known.ended, open == first_open.end() ? group.collectives : open->second - 1);
    }
  }
  return facts;
}

void complete_groups(const Dumps& dumps, int world_size) {
  const auto facts = gather_facts(dumps);
  for (Dump* dump : dumps) {
    dump->record.identity.world_size = world_size;
    for (size_t index = 0; index < dump->record.groups.size(); ++index) {
      Group& group = dump->record.groups[index];
      const GroupFacts& known = facts.at(group.id);
      if (group.size == 0) {
        group.size = world_size;  // At most.
        if (group.has(format::kWorld)) group.members.runs = {{0, world_size, 1}};
      }
      // The rank is taken to be as far as it can have been.
      if (dump->has_forgotten && group.collectives == 0)
        group.collectives = dump->may_hide_work ? known.made : known.ended;
      // Its calls may be on an earlier group of this name.
      if (!dump->has_forgotten && dump->generations[index] != 0 &&
          dump->generations[index] < known.generations)
        group.flags |= format::kUnaligned;
    }
  }
}

// A dump that was taken within a batch has the first call of that, and not its end.
void name_open_batches(Job& job) {
  std::map<std::pair<uint64_t, uint64_t>, const Operation*> batches;
  std::vector<Operation*> lasts;
  for (Record& rank : job.ranks) {
    Operation* last = rank.operations.empty() ? nullptr : &rank.operations.back();
    if (last != nullptr && last->state == State::posted && last->channel() == Channel::collective &&
        (last->tag.flags & format::kNonBlocking) != 0)
      lasts.push_back(last);
  }
  if (lasts.empty()) return;
  for (const Record& rank : job.ranks) {
    for (const Operation& operation : rank.operations) {
      if ((operation.tag.flags & format::kUneven) != 0 && operation.name.ends_with("coalesced"))
        batches.try_emplace({operation.group, operation.sequence}, &operation);
    }
  }
  for (Operation* last : lasts) {
    const auto batch = batches.find({last->group, last->sequence});
    if (batch == batches.end() || batch->second == last) continue;
    last->name = batch->second->name;
    last->tag = batch->second->tag;
  }
}

// A call that has returned stays open only if it cannot have succeeded, going by the others.
void resolve_doubts(Job& job, const Dumps& dumps) {
  std::map<uint64_t, std::pair<uint64_t, int>> slowest;  // Its count, and how many have a count.
  for (const Record& rank : job.ranks) {
    for (const Group& group : rank.groups) {
      auto& [least, members] = slowest.try_emplace(group.id, UINT64_MAX, 0).first->second;
      least = std::min(least, group.collectives);
      ++members;
    }
  }
  for (size_t index = 0; index < dumps.size(); ++index) {
    if (!dumps[index]->ends_in_doubt || job.ranks[index].operations.empty()) continue;
    Operation& last = job.ranks[index].operations.back();
    const Group& group = *job.ranks[index].find_group(last.group);
    const auto [least, members] = slowest[group.id];
    const bool may_lack = least < last.sequence || members < group.size;
    if (last.state == State::failed ? !may_lack
                                    : least >= last.sequence || !synchronizes(last, group))
      last.state = State::untracked;
  }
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
  complete_groups(chosen, job.world_size);
  job.ranks.reserve(chosen.size());
  for (Dump* dump : chosen) job.ranks.push_back(std::move(dump->record));
  name_open_batches(job);
  resolve_doubts(job, chosen);
  mark_shifted_groups(job);
  return job;
}

}  // namespace ranktrace::analysis::flight
