// A reduction passes one rank's NaN on to all. So the culprit is the rank whose input was bad in
// the first such reduction, while those of the others were not.
#include <algorithm>
#include <csignal>
#include <functional>
#include <map>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gist.h"
#include "analysis/rules/rules.h"
#include "analysis/rules/values/spells.h"

namespace ranktrace::analysis {
namespace {

using Doubt = found::BadInput::Doubt;
using record::Finiteness;

// A job that still runs may be about to roll back, or to try a smaller time step.
constexpr uint64_t kLastingInLiveJob = 64;
// A failure that does not speak of NaN must follow within so many calls from the source.
constexpr uint64_t kCallsBeforeGuard = 3;
// In training, a NaN reaches every rank within so many steps.
constexpr uint64_t kStepsToSpread = 2;

struct RankSpell {
  const Record* rank;
  const Spell* spell;
};

// The spells that begin with one collective.
struct Onset {
  std::vector<RankSpell> starts;

  [[nodiscard]] const KeptCall& call() const { return starts.front().spell->first; }
  [[nodiscard]] const Group& group() const {
    return *starts.front().rank->find_group(call().operation.group);
  }

  // Such as a gradient's norm that is logged before there is one.
  [[nodiscard]] bool is_placeholder() const {
    return std::ssize(starts) >= group().size &&
           std::ranges::none_of(
               starts, [](const RankSpell& each) { return each.spell->has(format::kWasFinite); });
  }
};

using Onsets = std::map<std::pair<uint64_t, uint64_t>, Onset>;  // By group and sequence number.

Onsets onsets_of(const Job& job) {
  Onsets onsets;
  for (const Record& rank : job.ranks) {
    for (const Spell& spell : rank.values.spells) {
      const Operation& call = spell.first.operation;
      const Group* group = rank.find_group(call.group);
      if (group == nullptr || group->size < 2 || group->has(format::kUnaligned)) continue;
      std::vector<RankSpell>& starts = onsets[{call.group, call.sequence}].starts;
      // Of several buffers of one call, the one that has stayed bad says most.
      if (starts.empty() || starts.back().rank != &rank) starts.push_back({&rank, &spell});
      if (!spell.has_ended()) starts.back().spell = &spell;
    }
  }
  return onsets;
}

// The longest spells from which the job has recovered, by call site.
class Recoveries {
 public:
  explicit Recoveries(const Job& job) {
    for (const Record& rank : job.ranks) {
      const auto count = std::ranges::count_if(rank.values.spells, &Spell::has_ended);
      are_rare_ = are_rare_ && count <= kFewRecoveries &&
                  static_cast<uint64_t>(count * 2 * kFewRecoveries) <= rank.values.checks;
      for (const Spell& spell : rank.values.spells) {
        if (!spell.has_ended()) continue;
        uint64_t& longest = longest_[spell.first.operation.site.get()];
        longest = std::max(longest, spell.count);
      }
    }
  }

  // So that a failure right after one more is hardly chance.
  [[nodiscard]] bool are_rare() const { return are_rare_; }

  [[nodiscard]] bool has_outlasted(const Spell& spell) const {
    const auto found = longest_.find(spell.first.operation.site.get());
    return found != longest_.end() && found->second >= spell.count;
  }

 private:
  static constexpr int kFewRecoveries = 4;

  std::map<const Stack*, uint64_t> longest_;
  bool are_rare_ = true;
};

// The first failure that a job's own check of its numbers may have raised.
struct Guard {
  const Finding* failure = nullptr;
  bool has_message = false;
  bool speaks_of_nan = false;
  RankSet failed;
};

Guard guard_in(const Evidence& evidence) {
  for (const Finding* finding : evidence.earlier_findings()) {
    const auto* failure = finding->as<found::Failure>();
    if (failure == nullptr && finding->as<found::LeftEarly>() == nullptr) continue;
    const Error* error = finding->error;
    const bool is_abort = error != nullptr && error->kind == ErrorKind::signal &&
                          (error->code == SIGABRT || error->code == SIGFPE);
    if (finding->kind != Kind::exception && finding->kind != Kind::exited && !is_abort) return {};
    Guard guard{finding,
                error != nullptr && finding->kind == Kind::exception && !error->wording().empty(),
                error != nullptr && speaks_of_bad_numbers(*error), finding->culprits};
    if (failure != nullptr)
      guard.failed.insert(guard.failed.end(), failure->failed_otherwise.begin(),
                          failure->failed_otherwise.end());
    guard.failed = sorted_once(std::move(guard.failed));
    return guard;
  }
  return {};
}

struct Judge {
  Recoveries recoveries;
  Guard guard;
  bool has_ended;

  [[nodiscard]] static bool is_suspect(const Onset& onset, const RankSpell& start) {
    return is_current(*start.rank, *start.spell) && !may_be_overflow(*start.rank, *start.spell) &&
           !onset.is_placeholder();
  }

  [[nodiscard]] bool is_unusual(const Onset& onset, const RankSpell& start) const {
    return is_suspect(onset, start) && !recoveries.has_outlasted(*start.spell);
  }

  [[nodiscard]] bool lasts(const Onset& onset, const RankSpell& start) const {
    return is_unusual(onset, start) && (has_ended || start.spell->count >= kLastingInLiveJob);
  }

  [[nodiscard]] bool explains_failure(const Onset& onset, const RankSpell& start) const {
    if (guard.failure == nullptr) return false;
    const Record& failed = *guard.failure->witness;
    const Operation& call = start.spell->first.operation;
    if (failed.find_group(call.group) != nullptr && !has_made(failed, call)) return false;
    if (!guard.has_message && guard.failed.size() > 1 && recoveries.are_rare() &&
        is_suspect(onset, start))
      return true;
    if (!guard.speaks_of_nan)
      return is_unusual(onset, start) &&
             (!guard.has_message || start.spell->count <= kCallsBeforeGuard);
    // A rank that fails alone may have found a NaN of its own, which no reduction has seen.
    const bool is_fresh = start.spell->count <= kCallsBeforeGuard || !onset.is_placeholder();
    const bool is_harmless =
        may_be_overflow(*start.rank, *start.spell) || onset.is_placeholder() ||
        (start.spell->has_ended() &&
         failed.values.checks - start.spell->last_check > kCallsBeforeGuard * 8);
    return is_fresh && is_recent(*start.rank, *start.spell) &&
           (guard.failed.size() > 1 || !is_harmless);
  }
};

// A spell that had not ended when one of these began may have caused it.
void add_overlapping(const Onsets& all, Onsets& chosen) {
  std::map<const Record*, uint64_t> first_check;
  for (const auto& [key, onset] : chosen) {
    for (const auto& [rank, spell] : onset.starts) {
      uint64_t& first = first_check.try_emplace(rank, UINT64_MAX).first->second;
      first = std::min(first, spell->first_check);
    }
  }
  for (const auto& [key, onset] : all) {
    const bool overlaps = std::ranges::any_of(onset.starts, [&](const RankSpell& each) {
      const auto first = first_check.find(each.rank);
      return first != first_check.end() &&
             (each.spell->has_ended() ? each.spell->end_check > first->second
                                      : is_current(*each.rank, *each.spell));
    });
    if (overlaps && !onset.is_placeholder()) chosen.emplace(key, onset);
  }
}

// After so many steps, ranks with finite inputs show that an older NaN has not spread.
void forget_contained(Onsets& chosen) {
  uint64_t latest_fresh = 0;
  for (const auto& [key, onset] : chosen) {
    if (std::ssize(onset.starts) * 2 <= onset.group().size)
      latest_fresh = std::max(latest_fresh, onset.call().training_steps);
  }
  std::erase_if(chosen, [&](const auto& entry) {
    return entry.second.call().training_steps + kStepsToSpread < latest_fresh;
  });
}

// Leaves only the ranks that had taken part in none of the other collectives before.
void keep_origins(Onsets& chosen) {
  std::map<uint64_t, uint64_t> first_of_group;
  uint64_t first_step = UINT64_MAX;
  for (const auto& [key, onset] : chosen) {
    first_of_group.insert(key);
    first_step = std::min(first_step, onset.call().training_steps);
  }
  const auto is_after_onset = [&](const format::GroupPlace& place) {
    const auto first = first_of_group.find(place.group);
    return first != first_of_group.end() && first->second <= place.sequence;
  };
  Onsets origins = chosen;
  for (auto& [key, onset] : origins) {
    std::erase_if(onset.starts, [&, &place = key](const RankSpell& each) {
      return is_after_onset({place.first, place.second - 1}) ||
             each.spell->first.training_steps > first_step ||
             std::ranges::any_of(each.spell->before, is_after_onset);
    });
  }
  std::erase_if(origins, [](const auto& entry) { return entry.second.starts.empty(); });
  if (!origins.empty()) chosen = std::move(origins);
}

Finiteness input_of(const Record& rank, const Operation& call) {
  if (const Operation* own =
          find_latest(rank, [&](const Operation& each) { return has_same_number(each, call); }))
    return own->input;
  if (rank.values.checks == 0 || !has_made(rank, call)) return Finiteness::unchecked;
  const bool was_bad = std::ranges::any_of(rank.values.spells, [&](const Spell& spell) {
    const Operation& first = spell.first.operation;
    return first.group == call.group &&
           (first.sequence == call.sequence ||
            (first.site == call.site && first.sequence < call.sequence &&
             call.sequence <= spell.last_sequence));
  });
  return was_bad ? Finiteness::nan : Finiteness::finite;
}

RankSet ranks_of(const Onset& onset) {
  RankSet ranks;
  for (const RankSpell& start : onset.starts) ranks.push_back(start.rank->rank());
  return ranks;
}

// A rank without a record may have passed its NaN on in another group.
bool may_have_got_it_unseen(const Job& job, const RankSpell& start) {
  return std::ranges::any_of(start.spell->before, [&](const format::GroupPlace& place) {
    const Group* group = start.rank->find_group(place.group);
    return place.group != start.spell->first.operation.group && group != nullptr &&
           group->size < job.world_size &&
           std::ranges::any_of(group->all_members(),
                               [&](int member) { return job.find(member) == nullptr; });
  });
}

found::BadInput compare_members(const Job& job, const Onsets& origins) {
  const Onset& first = origins.begin()->second;
  found::BadInput what{.spell = first.starts.front().spell, .bad = ranks_of(first)};
  for (const int member : sorted_once(first.group().all_members())) {
    const Record* rank = job.find(member);
    if (member < 0 || std::ranges::binary_search(what.bad, member)) continue;
    const Finiteness input =
        rank == nullptr ? Finiteness::unchecked : input_of(*rank, first.call().operation);
    if (input == Finiteness::finite) what.good.push_back(member);
    if (input == Finiteness::unchecked) what.unchecked.push_back(member);
  }
  if (std::ranges::any_of(origins,
                          [&](const auto& entry) { return ranks_of(entry.second) != what.bad; })) {
    what.doubt = Doubt::several_collectives;
    for (const auto& [key, onset] : origins)
      std::ranges::copy(ranks_of(onset), std::back_inserter(what.bad));
    what.bad = sorted_once(std::move(what.bad));
  } else if (std::ssize(what.bad) * 2 > first.group().size) {
    what.doubt = Doubt::all_at_once;
  } else if (what.good.empty()) {
    what.doubt = Doubt::peers_unchecked;
  } else if (may_have_got_it_unseen(job, first.starts.front())) {
    what.doubt = Doubt::sender_unchecked;
  }
  return what;
}

template <typename Accept>
Onsets onsets_with(const Onsets& all, Accept accept) {
  Onsets chosen;
  for (const auto& [key, onset] : all) {
    if (std::ranges::any_of(onset.starts, [&, &whole = onset](const RankSpell& start) {
          return accept(whole, start);
        }))
      chosen.emplace(key, onset);
  }
  return chosen;
}

}  // namespace

Outcome find_bad_input(const Evidence& evidence) {
  const Job& job = evidence.job;
  const Onsets all = onsets_of(job);
  if (all.empty()) return {};
  const Judge judge{Recoveries(job), guard_in(evidence), has_finished(job) || has_failed_rank(job)};
  Onsets chosen = onsets_with(all, std::bind_front(&Judge::explains_failure, &judge));
  const bool explains_failure = !chosen.empty();
  if (!explains_failure) chosen = onsets_with(all, std::bind_front(&Judge::lasts, &judge));
  if (chosen.empty()) return {};
  add_overlapping(all, chosen);
  forget_contained(chosen);
  keep_origins(chosen);

  found::BadInput what = compare_members(job, chosen);
  if (explains_failure) {
    what.failed_rank = judge.guard.failure->witness;
    what.failed = judge.guard.failed;
  }
  const KeptCall& call = what.spell->first;
  return Outcome::of(
      {.what = what,
       .kind = Kind::bad_value,
       .culprits = what.doubt == Doubt::none ? what.bad : RankSet(),
       .witness = chosen.begin()->second.starts.front().rank,
       .time = call.operation.start_time,
       .operation = &call.operation,
       .kept_call = &call,
       .certainty = what.unchecked.empty() ? Certainty::likely : Certainty::possible});
}

}  // namespace ranktrace::analysis
