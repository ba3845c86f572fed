// A cycle of waits. It is proved if nothing but another rank of the cycle could end any of them.
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"
#include "report/verdict/wait_sides.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

using Marks = std::vector<bool>;

// Starts from the ranks that can move, and frees all that they could free. The rest stay marked.
template <typename Counts>
Marks find_hopeless(const Waits& waits, Counts counts) {
  const size_t size = waits.standings.size();
  Marks hopeless(size, true);
  std::vector<std::vector<size_t>> needs_with(size);
  std::vector<std::vector<size_t>> waiters_of(waits.needs.size());
  std::vector<size_t> lacking;
  std::vector<size_t> freed;
  const auto set_free = [&](size_t index) {
    if (hopeless[index]) freed.push_back(index);
    hopeless[index] = false;
  };
  for (const Need& need : waits.needs) {
    for (const size_t index : need.ranks) needs_with[index].push_back(lacking.size());
    lacking.push_back(need.is_met_by_any ? 1 : need.ranks.size());
  }
  for (size_t index = 0; index < size; ++index) {
    const Standing& standing = waits.standings[index];
    if (standing.stance == Stance::gone) continue;
    if (standing.needs.empty() || standing.is_stopped || standing.quiet_time < kSettledTime ||
        !counts(standing)) {
      set_free(index);
    }
    for (const size_t each : standing.needs) {
      const Need& need = waits.needs[each];
      if (need.ranks.empty() || (need.is_met_by_any && need.has_unknown_rank)) set_free(index);
      waiters_of[each].push_back(index);
    }
  }
  while (!freed.empty()) {
    const size_t index = freed.back();
    freed.pop_back();
    for (const size_t need : needs_with[index]) {
      if (lacking[need] == 0 || --lacking[need] != 0) continue;
      for (const size_t waiter : waiters_of[need]) set_free(waiter);
    }
  }
  return hopeless;
}

// Drops the ranks that nobody waits for, and those that wait only for ranks that have left.
std::vector<size_t> keep_cycles(const Waits& waits, Marks kept) {
  for (bool changed = true; std::exchange(changed, false);) {
    Marks is_needed(waits.needs.size());
    Marks leads_on(waits.needs.size());
    Marks is_awaited(kept.size());
    for (size_t index = 0; index < kept.size(); ++index) {
      for (const size_t need : waits.standings[index].needs)
        is_needed[need] = is_needed[need] || kept[index];
    }
    for (size_t need = 0; need < waits.needs.size(); ++need) {
      for (const size_t index : waits.needs[need].ranks) {
        is_awaited[index] = is_awaited[index] || is_needed[need];
        leads_on[need] = leads_on[need] || kept[index];
      }
    }
    for (size_t index = 0; index < kept.size(); ++index) {
      const auto& needs = waits.standings[index].needs;
      if (!kept[index] ||
          (is_awaited[index] &&
           std::any_of(needs.begin(), needs.end(), [&](size_t need) { return leads_on[need]; })))
        continue;
      kept[index] = false;
      changed = true;
    }
  }
  std::vector<size_t> cycle;
  for (size_t index = 0; index < kept.size(); ++index) {
    if (kept[index]) cycle.push_back(index);
  }
  return cycle;
}

// Messages differ only in their direction: a ring of sends is symmetric.
std::tuple<record::Channel, uint64_t, uint64_t> class_of(const Operation& operation) {
  if (operation.channel() > record::Channel::collective) return {operation.channel(), 0, 0};
  return {operation.channel(), operation.group, operation.sequence};
}

struct Blame {
  std::vector<size_t> culprits;
  std::vector<size_t> suspects;  // Any one of them could be alone at fault.
  size_t witness;
};

// Ranks that keep to one order cannot wait for each other in a cycle. So if one rank is at fault,
// no cycle is left without it. Where that holds for several, a skipped call on one of them looks
// the same as an extra call on another.
template <typename Counts>
Blame blame(const Job& job, const Waits& waits, const std::vector<size_t>& cycle, Counts counts) {
  constexpr size_t kMaxTrials = 64;
  std::map<decltype(class_of({})), size_t> votes;
  for (const size_t index : cycle) ++votes[class_of(*waits.standings[index].operation)];
  if (votes.size() == 1) return {cycle, {}, cycle.front()};
  const auto votes_of = [&](size_t index) {
    return votes[class_of(*waits.standings[index].operation)];
  };
  const auto rarity = [&](size_t index) {
    return std::pair(votes_of(index),
                     waits.standings[index].operation->channel() <= record::Channel::collective);
  };
  std::vector<size_t> by_rarity = cycle;
  std::stable_sort(by_rarity.begin(), by_rarity.end(),
                   [&](size_t left, size_t right) { return rarity(left) < rarity(right); });

  Blame result{.witness = by_rarity.front()};
  for (const size_t index : std::span(by_rarity).first(std::min(cycle.size(), kMaxTrials))) {
    const auto without_it = [&](const Standing& standing) {
      return &standing != &waits.standings[index] && counts(standing);
    };
    if (keep_cycles(waits, find_hopeless(waits, without_it)).empty())
      result.suspects.push_back(index);
  }
  if (!result.suspects.empty()) result.witness = result.suspects.front();
  std::sort(result.suspects.begin(), result.suspects.end());
  if (result.suspects.size() > 1 || !job.missing_ranks().empty()) return result;
  if (result.suspects.size() == 1) return {result.suspects, {}, result.witness};
  // Several are at fault: those outside the majority's operation.
  const size_t most = votes_of(by_rarity.back());
  std::copy_if(cycle.begin(), cycle.end(), std::back_inserter(result.culprits),
               [&](size_t index) { return most * 2 > cycle.size() && votes_of(index) != most; });
  return result;
}

void note_other_tag(const Job& job, const Standing& waiter, Finding& finding) {
  const Operation& receive = *waiter.operation;
  const Record* sender = job.find(global_peer(*waiter.rank, receive));
  if (receive.channel() != record::Channel::receive || sender == nullptr) return;
  for (const Operation& send : sender->operations) {
    if (send.channel() == record::Channel::send && send.group == receive.group &&
        send.sequence == receive.sequence && global_peer(*sender, send) == waiter.rank->rank() &&
        send.tag.message_tag != receive.tag.message_tag) {
      finding.notes.push_back(fmt::format("{} did send to {}, but with tag {}",
                                          name_rank(sender->rank()), name_rank(waiter.rank->rank()),
                                          send.tag.message_tag));
    }
  }
}

}  // namespace

std::optional<Finding> find_deadlock(const Job& job, const Waits& waits, const Limits& limits) {
  bool is_proved = true;
  const auto counts = [&](const Standing& standing) {
    return is_proved ? standing.stance == Stance::blocked && standing.has_one_thread
                     : standing.is_held_up();
  };
  auto cycle = keep_cycles(waits, find_hopeless(waits, counts));
  if (cycle.empty() && has_lasted(waits, limits)) {
    is_proved = false;
    cycle = keep_cycles(waits, find_hopeless(waits, counts));
  }
  if (cycle.empty()) return std::nullopt;

  const Blame result = blame(job, waits, cycle, counts);
  const std::vector<size_t>& blamed = result.culprits;
  const Standing& witness = waits.standings[result.witness];
  Finding finding{.kind = Kind::deadlock,
                  .witness = witness.rank,
                  .time = witness.operation->start_time,
                  .operation = &place_of_wait(*witness.rank, *witness.operation),
                  .sides = sides_of_waits(waits, cycle),
                  .duration = witness.quiet_time,
                  .is_proved = is_proved,
                  .is_hang = is_proved};
  finding.culprits = waits.ranks_at(blamed);
  if (result.suspects.size() > 1) {
    finding.notes.push_back(fmt::format(
        "any one of {} may have skipped a call, added one or made two in the wrong order",
        name_ranks(waits.ranks_at(result.suspects))));
  }
  const std::string operation = name_operation(*witness.rank, *witness.operation);
  if (blamed.empty()) {
    finding.claim = fmt::format("a cycle of waits, with no single culprit, holds {} in {}",
                                name_rank(witness.rank->rank()), operation);
  } else if (blamed.size() == cycle.size() && cycle.size() > 1) {
    finding.claim =
        fmt::format("deadlocked, each waiting for another, in {}", witness.operation->name);
  } else {
    finding.claim = "closed a cycle of waits with " + operation;
  }
  note_other_tag(job, witness, finding);
  if (!is_proved && !has_timed_out(waits)) {
    finding.notes.emplace_back(
        "this is not proved: another thread, or work that the host has yet to queue, could end it");
  }
  return finding;
}

}  // namespace ranktrace::analysis
