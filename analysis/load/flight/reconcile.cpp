#include "analysis/load/flight/reconcile.h"

#include <algorithm>
#include <map>

#include "analysis/graph/alignment.h"
#include "analysis/model/operations.h"

namespace ranktrace::analysis::flight {
namespace {

struct GroupFacts {
  size_t generations = 0;
  uint64_t made = 0;  // By the member that is furthest.
  uint64_t ended = 0;
  bool has_messages = false;
  bool is_on_gpu = false;
  bool shows_starts = false;
};

// By group, the rank's oldest collective that is unfinished.
std::map<uint64_t, uint64_t> first_open_of(const Record& rank) {
  std::map<uint64_t, uint64_t> first_open;
  for (const Operation& operation : rank.operations) {
    const bool is_open = operation.state == State::posted || operation.state == State::failed;
    if (is_open && operation.channel() == Channel::collective)
      first_open.try_emplace(operation.group, operation.sequence);
  }
  return first_open;
}

std::map<uint64_t, GroupFacts> gather_facts(const Dumps& dumps) {
  std::map<uint64_t, GroupFacts> facts;
  for (const Dump* dump : dumps) {
    const Record& rank = dump->record;
    const auto first_open = first_open_of(rank);
    for (size_t index = 0; index < rank.groups.size(); ++index) {
      const Group& group = rank.groups[index];
      GroupFacts& known = facts[group.id];
      const auto open = first_open.find(group.id);
      const GroupInDump& own = dump->groups[index];
      known.generations = std::max(known.generations, own.generations);
      known.has_messages = known.has_messages || own.has_messages;
      known.is_on_gpu = known.is_on_gpu || own.is_on_gpu;
      known.shows_starts = known.shows_starts || own.shows_starts;
      known.made = std::max(known.made, group.collectives);
      known.ended =
          std::max(known.ended, open == first_open.end() ? group.collectives : open->second - 1);
    }
  }
  return facts;
}

// False if the status may count something other than the group's collectives.
bool apply_status(const GroupInDump& own, const GroupFacts& known, uint64_t first_open,
                  Group& group) {
  if (!own.status || !known.is_on_gpu || known.has_messages || known.generations > 1 ||
      static_cast<uint64_t>(own.status->completed) > known.made)
    return false;
  // torch counts an operation that has timed out as completed.
  group.completed = std::min<uint64_t>(own.status->completed, first_open - 1);
  group.collectives = std::max<uint64_t>(group.collectives, own.status->enqueued);
  return true;
}

void complete_groups(const Dumps& dumps, int world_size) {
  const auto facts = gather_facts(dumps);
  for (Dump* dump : dumps) {
    dump->record.identity.world_size = world_size;
    const auto first_open = first_open_of(dump->record);
    for (size_t index = 0; index < dump->record.groups.size(); ++index) {
      Group& group = dump->record.groups[index];
      const GroupFacts& known = facts.at(group.id);
      if (group.size == 0) {
        group.size = world_size;  // At most.
        if (group.has(format::kWorld)) group.members.runs = {{0, world_size, 1}};
      }
      const GroupInDump& own = dump->groups[index];
      const auto open = first_open.find(group.id);
      const bool is_counted =
          apply_status(own, known, open == first_open.end() ? UINT64_MAX : open->second, group);
      // Else the rank is taken to be as far as it can have been.
      if (!is_counted && dump->has_forgotten && group.collectives == 0)
        group.collectives = dump->may_be_further ? known.made : known.ended;
      // Its calls may be on an earlier group of this name.
      if (!dump->has_forgotten && own.generations != 0 && own.generations < known.generations)
        group.flags |= format::kUnaligned;
    }
    for (Operation& operation : dump->record.operations) {
      if (operation.is_open_or_failed() && operation.start_on_gpu == Start::unknown &&
          facts.at(operation.group).shows_starts)
        operation.start_on_gpu = Start::not_yet;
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

// By group, the latest collective that some rank has completed, and that needed all members.
std::map<uint64_t, uint64_t> latest_completed_by_all(const Job& job) {
  std::map<uint64_t, uint64_t> completed;
  for (const Record& rank : job.ranks) {
    const Group* group = nullptr;
    uint64_t* highest = nullptr;
    for (auto at = rank.operations.rbegin(); at != rank.operations.rend(); ++at) {
      if (at->state != State::completed || at->group == 0) continue;
      if (group == nullptr || group->id != at->group) {
        group = rank.find_group(at->group);
        highest = &completed[at->group];
      }
      if (at->sequence > *highest && !group->has(format::kUnaligned) && synchronizes(*at, *group))
        *highest = at->sequence;
    }
  }
  return completed;
}

// gloo's entry is marked as complete only after its call has returned.
void end_answered_calls(Job& job, std::map<uint64_t, uint64_t>& completed) {
  for (Record& rank : job.ranks) {
    for (Operation& operation : rank.operations) {
      if (operation.state == State::posted && !operation.is_on_gpu() &&
          operation.channel() == Channel::collective &&
          operation.sequence <= completed[operation.group])
        operation.state = State::untracked;
    }
  }
}

// A rank has got further than its dump if another has completed a collective that needed it. The
// job was then moving as it was dumped, so its waits mean nothing unless one was given up.
void doubt_outdated_dumps(Job& job, std::map<uint64_t, uint64_t>& completed) {
  bool is_moving = false;
  bool has_given_up = false;
  for (Record& rank : job.ranks) {
    rank.has_given_up = std::any_of(rank.operations.begin(), rank.operations.end(),
                                    [](const auto& each) { return each.state == State::failed; });
    has_given_up = has_given_up || rank.has_given_up;
    for (const Group& group : rank.groups) {
      if (group.collectives < completed[group.id]) rank.doubt = Gap::Why::outdated;
    }
    is_moving = is_moving || rank.doubt;
  }
  if (!is_moving || has_given_up) return;
  for (Record& rank : job.ranks) {
    if (std::any_of(rank.operations.begin(), rank.operations.end(),
                    [](const Operation& each) { return each.state == State::posted; }))
      rank.doubt = Gap::Why::outdated;
  }
}

}  // namespace

void reconcile(const Dumps& dumps, Job& job) {
  complete_groups(dumps, job.world_size);
  job.ranks.reserve(dumps.size());
  for (Dump* dump : dumps) job.ranks.push_back(std::move(dump->record));
  name_open_batches(job);
  resolve_doubts(job, dumps);
  mark_shifted_groups(job);
  auto completed = latest_completed_by_all(job);
  end_answered_calls(job, completed);
  doubt_outdated_dumps(job, completed);
  // torch writes its dumps at a timeout, or when somebody suspects a hang, and does not say when.
  job.declared_gaps.push_back({Gap::Why::duration_unknown});
  const auto is_empty = [](const Record& rank) { return rank.operations.empty(); };
  if (std::ranges::all_of(job.ranks, is_empty))
    return job.declared_gaps.push_back({Gap::Why::no_operations});
  // A rank whose recorder is off looks like one that has made no call. It has no statuses either.
  for (size_t index = 0; index < dumps.size(); ++index) {
    if (is_empty(job.ranks[index]) && !dumps[index]->has_forgotten)
      job.ranks[index].doubt = Gap::Why::no_operations;
  }
}

}  // namespace ranktrace::analysis::flight
