// Flight Recorder's dumps show calls, but no exit, no stack, and not when they were taken. So the
// usual rules name a rank for a wait only if some rank is known to have given up on it.
#include "analysis/rules/dumps.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/knowledge/evidence.h"
#include "report/verdict/wait_sides.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

// Wall clocks are good enough to say which group came first.
std::optional<Finding> find_first_mismatch(const Job& job) {
  std::optional<Finding> first;
  for (Alignment alignment = align(job); !alignment.empty();) {
    Alignment one;
    one.insert(alignment.extract(alignment.begin()));
    auto found = find_mismatch(job, one);
    if (found && (!first || found->time < first->time)) first = std::move(found);
  }
  return first ? first : find_message_mismatch(job);
}

// A rank has got further than its dump if another has completed a collective that needed it.
std::vector<size_t> find_outdated(const Job& job) {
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
  std::vector<size_t> outdated;
  for (size_t index = 0; index < job.ranks.size(); ++index) {
    const auto& groups = job.ranks[index].groups;
    if (std::any_of(groups.begin(), groups.end(),
                    [&](const auto& group) { return group.collectives < completed[group.id]; }))
      outdated.push_back(index);
  }
  return outdated;
}

void forget(Waits& waits, const std::vector<size_t>& outdated) {
  for (const size_t index : outdated) waits.standings[index] = {waits.standings[index].rank};
  for (Need& need : waits.needs) {
    const auto erased = std::erase_if(need.ranks, [&](size_t index) {
      return std::binary_search(outdated.begin(), outdated.end(), index);
    });
    need.has_unknown_rank = need.has_unknown_rank || erased != 0;
  }
}

template <typename Accept>
std::vector<size_t> waiting_where(const Waits& waits, Accept accept) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < waits.standings.size(); ++index) {
    if (waits.standings[index].waits() && accept(waits.standings[index])) indices.push_back(index);
  }
  return indices;
}

bool has_given_up(const Standing& standing) {
  const auto& operations = standing.rank->operations;
  return std::any_of(operations.begin(), operations.end(),
                     [](const Operation& each) { return each.state == State::failed; });
}

// What the rules find if these ranks have waited in vain.
std::optional<Finding> follow_waits(const Job& job, Waits waits,
                                    const std::vector<size_t>& starts) {
  for (Standing& standing : waits.standings) {
    if (standing.waits()) standing.stance = Stance::blocked;
    standing.quiet_time = kSettledTime;
  }
  for (const size_t index : starts) waits.standings[index].has_timed_out = true;
  if (auto deadlock = find_deadlock(job, waits, {0})) return deadlock;
  for (Standing& standing : waits.standings) standing.quiet_time = 0;
  return find_stuck(job, waits, {0});
}

bool lacks_unknown_rank(const Waits& waits, const Standing& standing) {
  return std::any_of(standing.needs.begin(), standing.needs.end(),
                     [&](size_t need) { return waits.needs[need].has_unknown_rank; });
}

bool knows_members(const Standing& standing) {
  const Group* group = standing.rank->find_group(standing.operation->group);
  return !group->has(format::kUnaligned) && !group->members.runs.empty();
}

Finding explain_given_up(const Job& job, const Waits& waits, const std::vector<size_t>& failed) {
  std::optional<Finding> found = follow_waits(job, waits, failed);
  if (found && found->kind == Kind::deadlock) return *found;
  if (found && !found->culprits.empty()) {
    found->claim = "kept the others waiting until they gave up; its dump ends";
    found->notes.emplace_back(
        "a dump does not say whether its rank was busy, had failed, or waited in another backend");
    return *found;
  }
  const Standing& first = waits.standings[failed.front()];
  const std::string operation = name_operation(*first.rank, *first.operation);
  const auto waiting = waiting_where(waits, [](const Standing& /*any*/) { return true; });
  Finding finding{.kind = Kind::incomplete,
                  .sides = found ? std::move(found->sides) : sides_of_waits(waits, waiting)};
  if (found && found->kind == Kind::stuck) {
    finding.kind = Kind::stuck;
    finding.claim = operation + " was given up; it lacked several ranks, with no single culprit";
  } else if (found) {
    finding.claim =
        operation + " was given up, and its wait leads to a rank without a current dump";
  } else if (!std::all_of(waiting.begin(), waiting.end(),
                          [&](size_t index) { return knows_members(waits.standings[index]); })) {
    finding.claim = operation + " was given up, and the dumps do not show whom it lacked";
  } else {
    finding.kind = Kind::comm_error;
    finding.claim = operation + " was given up, though the dumps show no rank that it lacks";
    finding.notes.emplace_back(
        "a rank may have come too late; else check the network and the GPUs");
  }
  return finding;
}

// gloo's entry is marked as complete only after its call has returned.
void end_answered_waits(const Job& job, Waits& waits) {
  std::map<size_t, bool> is_answered;  // By need.
  for (Standing& standing : waits.standings) {
    if (!standing.waits() || (standing.operation->tag.flags & format::kNonBlocking) != 0) continue;
    if (!standing.needs.empty()) {
      const auto [known, is_new] = is_answered.try_emplace(standing.needs.front());
      if (is_new && waits.needs[known->first].ranks.empty()) {
        known->second = std::any_of(job.ranks.begin(), job.ranks.end(), [&](const Record& other) {
          return has_completed(other, *standing.operation);
        });
      }
      if (!known->second) continue;
    }
    standing = {standing.rank};
  }
}

Finding explain_open_waits(const Job& job, Waits waits, const Limits& limits) {
  end_answered_waits(job, waits);
  const auto waiting = waiting_where(waits, [](const Standing& /*any*/) { return true; });
  Finding finding{.sides = sides_of_waits(waits, waiting)};
  if (waiting.empty()) return finding;
  const auto lasting = waiting_where(
      waits, [&](const Standing& standing) { return standing.quiet_time >= limits.stall_time; });
  const auto found = lasting.empty() ? std::nullopt : follow_waits(job, waits, lasting);
  const bool is_deadlock = found && found->kind == Kind::deadlock;
  if (!is_deadlock && (!found || found->culprits.empty()) &&
      !waiting_where(waits, [&](const auto& each) {
         return lacks_unknown_rank(waits, each);
       }).empty()) {
    finding.kind = Kind::incomplete;
    finding.claim = "the dumps show a wait that may be for a rank without a dump";
    return finding;
  }
  if (lasting.empty()) {
    finding.notes.emplace_back(
        "going by the files' times, these waits were shorter than RANKTRACE_STALL_SECONDS");
    return finding;
  }
  finding.kind = Kind::incomplete;
  const std::string what = is_deadlock ? "a cycle of waits"
                           : found && !found->culprits.empty()
                               ? "a wait for " + name_ranks(found->culprits)
                               : "a wait";
  finding.claim = fmt::format("the dumps show {}, but not how long it had lasted", what);
  if (found && !found->culprits.empty()) {
    finding.notes.push_back(fmt::format("if the job hung or timed out there, the cause is on {}",
                                        name_ranks(found->culprits)));
  }
  finding.notes.emplace_back(
      "only the files' times can show a timeout; copy them with cp -p, scp -p, rsync -t or tar");
  return finding;
}

void note_unaligned_groups(const Job& job, Finding& finding) {
  for (const Record& rank : job.ranks) {
    for (const Group& group : rank.groups) {
      if (!group.has(format::kUnaligned)) continue;
      finding.notes.push_back(fmt::format(
          "the dumps' numbers on group {} need not agree, so it was not compared", group.name));
      return;
    }
  }
}

Finding explain_waits(const Job& job, const Limits& limits) {
  Waits waits = find_waits(job);
  const std::vector<size_t> outdated = find_outdated(job);
  forget(waits, outdated);
  const std::vector<size_t> failed = waiting_where(waits, has_given_up);
  Finding finding;
  if (!failed.empty()) {
    finding = explain_given_up(job, waits, failed);
  } else if (outdated.empty()) {
    finding = explain_open_waits(job, waits, limits);
  }
  if (!outdated.empty()) {
    finding.notes.push_back(fmt::format("the job went on after {} had been dumped",
                                        name_ranks(waits.ranks_at(outdated))));
  }
  return finding;
}

}  // namespace

Finding diagnose_dumps(const Job& job, const Limits& limits) {
  if (std::all_of(job.ranks.begin(), job.ranks.end(),
                  [](const Record& rank) { return rank.operations.empty(); })) {
    return {.kind = Kind::incomplete,
            .claim = "the dumps hold no operation",
            .notes = {"TORCH_FR_BUFFER_SIZE, or TORCH_NCCL_TRACE_BUFFER_SIZE, must be above 0"}};
  }
  if (auto mismatch = find_first_mismatch(job)) return *mismatch;
  Finding finding = explain_waits(job, limits);
  if (finding.kind == Kind::healthy) finding = find_unexplained(job, limits).value_or(finding);
  note_unaligned_groups(job, finding);
  return finding;
}

}  // namespace ranktrace::analysis
