// Ranks disagree on a collective, even if the job goes on. The minority is to blame.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/graph/alignment.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/rules/agreement.h"
#include "analysis/rules/divergence.h"
#include "analysis/rules/rules.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

using Camp = std::vector<Call>;  // Calls that agree.

struct Disagreement {
  const char* attribute = nullptr;
  std::vector<Camp> camps;  // The largest first.
  size_t abstaining = 0;
};

std::optional<Disagreement> compare(const std::vector<Call>& calls, const Group& group) {
  const Operation& model = *calls.front().operation;
  const bool are_alike = std::all_of(calls.begin(), calls.end(), [&](const Call& call) {
    return call.operation->tag == model.tag && call.operation->runtime == model.runtime;
  });
  if (are_alike && model.channel() == Channel::collective &&
      model.tag.kind != record::OperationKind::create_group)
    return std::nullopt;
  for (const Attribute& attribute : attributes()) {
    std::optional<uint64_t> first;
    const bool differs = std::any_of(calls.begin(), calls.end(), [&](const Call& call) {
      const auto value = attribute.value_of(*call.operation, group);
      if (!first) first = value;
      return value && value != first;
    });
    if (!differs) continue;
    Disagreement found{attribute.name};
    std::map<uint64_t, size_t> by_value;
    for (const Call& call : calls) {
      const auto value = attribute.value_of(*call.operation, group);
      if (!value) {
        ++found.abstaining;
        continue;
      }
      if (by_value.try_emplace(*value, found.camps.size()).second) found.camps.emplace_back();
      found.camps[by_value[*value]].push_back(call);
    }
    return found;
  }
  return std::nullopt;
}

// Members that have left without making the operation are a camp too. A few that left are the
// business of another rule, unless the job thinks that all went well.
std::optional<Disagreement> compare_with_leavers(const Job& job, const AlignedGroup& aligned,
                                                 uint64_t sequence,
                                                 const std::vector<Call>& calls) {
  Camp leavers;
  for (const auto& [rank, group] : aligned.members) {
    if (group->collectives < sequence && free_departure(*rank)) leavers.push_back({rank, nullptr});
  }
  const bool was_given_up = std::any_of(calls.begin(), calls.end(), [](const Call& call) {
    return call.operation->state == State::failed && fate_of(*call.rank) == Fate::finished &&
           !lost_its_peers(*call.rank);
  });
  if (leavers.empty() || was_given_up) return std::nullopt;
  if (leavers.size() * 2 <= static_cast<size_t>(aligned.group().size) && !has_finished(job))
    return std::nullopt;
  return Disagreement{"number of operations", {calls, leavers}};
}

// Lists that differ are wrong, but some jobs get away with it.
bool matters(const Job& job, const std::vector<Call>& calls) {
  return calls.front().operation->channel() != Channel::setup ||
         std::any_of(calls.begin(), calls.end(), [&](const Call& call) {
           const Operation& operation = *call.operation;
           return operation.state == State::failed ||
                  (operation.state == State::started &&
                   last_seen_time(*call.rank) - operation.start_time > 5 * kSettledTime) ||
                  (ended_badly(*call.rank) && call.rank->operation_count - operation.number <= 2 &&
                   job.world_size > 1);
         });
}

Side side_of(const Camp& camp) {
  const Call& first = camp.front();
  Side side{.rank = first.rank, .operation = first.operation};
  for (const Call& call : camp) side.ranks.push_back(call.rank->rank());
  side.text =
      first.operation != nullptr ? describe_call(*first.rank, *first.operation) : "left without it";
  if (first.operation == nullptr) side.operation = last_operation(*first.rank);
  return side;
}

std::string claim_of(const Disagreement& found, const Call& own, const Call& usual,
                     bool has_majority) {
  const Call& made = own.operation != nullptr ? own : usual;
  const std::string operation = name_operation(*made.rank, *made.operation);
  if (!has_majority)
    return fmt::format("the ranks disagree on the {}, with no majority, in {}", found.attribute,
                       operation);
  if (own.operation == nullptr) return fmt::format("never called {}, and left", operation);
  if (usual.operation == nullptr)
    return fmt::format("called {}, which the others never did,", operation);
  if (own.operation->tag.kind != usual.operation->tag.kind ||
      own.operation->name != usual.operation->name) {
    return fmt::format("called {} where the others called {},", operation, usual.operation->name);
  }
  return fmt::format("called {} with another {} than the others", operation, found.attribute);
}

// Members that wait elsewhere for this rank will never take a side.
size_t count_held_back(const AlignedGroup& aligned, const Operation& disputed,
                       const Record& dissenter) {
  return std::count_if(aligned.members.begin(), aligned.members.end(), [&](const auto& member) {
    const auto& [rank, group] = member;
    const Operation* open = open_operation(*rank);
    return rank != &dissenter && disputed.channel() == Channel::collective &&
           group->collectives < disputed.sequence && open != nullptr &&
           open->group != disputed.group && waits_for(*rank, *open, dissenter);
  });
}

Finding make_finding(const Job& job, const AlignedGroup& aligned, Disagreement found) {
  auto& camps = found.camps;
  std::stable_sort(camps.begin(), camps.end(),
                   [](const Camp& left, const Camp& right) { return left.size() > right.size(); });
  const std::vector<int> members = aligned.group().all_members();
  const bool is_whole =
      !members.empty() && std::all_of(members.begin(), members.end(),
                                      [&](int member) { return job.find(member) != nullptr; });
  Call own = camps.back().front();
  const size_t held_back =
      own.operation == nullptr ? 0 : count_held_back(aligned, *own.operation, *own.rank);
  const bool has_majority =
      is_whole && camps.front().size() * 2 + found.abstaining + held_back > members.size();
  Call usual = camps.front().front();
  if (!has_majority && own.operation == nullptr) std::swap(own, usual);

  Finding finding{.kind = Kind::mismatch,
                  .claim = claim_of(found, own, usual, has_majority),
                  .witness = own.rank,
                  .is_proved = true};
  for (const Camp& camp : camps) {
    finding.sides.push_back(side_of(camp));
    for (const Call& call : camp) {
      if (has_majority && &camp != &camps.front()) finding.culprits.push_back(call.rank->rank());
      if (call.operation == nullptr) continue;
      finding.is_hang = finding.is_hang ||
                        (call.operation->state < State::completed &&
                         last_seen_time(*call.rank) - call.operation->start_time >= kSettledTime);
    }
  }
  std::sort(finding.culprits.begin(), finding.culprits.end());
  finding.operation = own.operation != nullptr ? own.operation : last_operation(*own.rank);
  finding.disputed = own.operation != nullptr ? own.operation : usual.operation;
  // It is there once both sides are.
  for (const Call& call : {own, usual}) {
    if (call.operation != nullptr && share_clock(*call.rank, *own.rank))
      finding.time = std::max(finding.time, call.operation->start_time);
  }
  if (own.operation == nullptr) finding.time = std::max(finding.time, last_seen_time(*own.rank));
  if (has_majority) walk_back(job, *usual.rank, usual.operation, finding);
  return finding;
}

// The record keeps each rank's total and not its parts, so it cannot say whose count is wrong.
std::optional<Finding> compare_totals(const AlignedGroup& aligned, const std::vector<Call>& calls) {
  const auto totals = uneven_totals(calls, aligned.group());
  if (!totals) return std::nullopt;
  // Many jobs give more room than is needed, and MPI lets them.
  const auto failed = std::find_if(calls.begin(), calls.end(), [](const Call& call) {
    return call.operation->state == State::failed;
  });
  const bool may_have_slack = calls.front().operation->runtime == record::Runtime::mpi;
  if (totals->sent == totals->room ||
      (totals->sent < totals->room && (may_have_slack || failed == calls.end())))
    return std::nullopt;
  const Call& shown = failed != calls.end() ? *failed : calls.front();
  return Finding{.kind = Kind::mismatch,
                 .claim = fmt::format(
                     "the ranks send {} bytes and expect {}, with no single culprit, in {}",
                     totals->sent, totals->room, name_operation(*shown.rank, *shown.operation)),
                 .witness = shown.rank,
                 .time = shown.operation->start_time,
                 .operation = shown.operation,
                 .disputed = shown.operation,
                 .is_proved = true};
}

// Whether some members made the call too long ago for their histories to show it.
bool is_partly_forgotten(const AlignedGroup& aligned, const std::vector<Call>& calls) {
  const auto made = std::count_if(
      aligned.members.begin(), aligned.members.end(),
      [&](const auto& member) { return has_made(*member.first, *calls.front().operation); });
  return made > std::ssize(calls);
}

std::optional<Finding> find_in_group(const Job& job, const AlignedGroup& aligned) {
  std::optional<Finding> undecided;
  for (const auto& [number, calls] : aligned.calls) {
    auto found = calls.size() > 1 ? compare(calls, aligned.group()) : std::nullopt;
    if (!found && number.first == Channel::collective && calls.size() < aligned.members.size()) {
      found = compare_with_leavers(job, aligned, number.second, calls);
    }
    if (found && matters(job, calls)) {
      Finding finding = make_finding(job, aligned, std::move(*found));
      if (!finding.culprits.empty()) return finding;
      if (!undecided) undecided = std::move(finding);
      // A later call, which more members remember, may have a majority.
      if (!is_partly_forgotten(aligned, calls)) break;
    } else if (auto uneven = undecided ? std::nullopt : compare_totals(aligned, calls)) {
      return uneven;
    }
  }
  return undecided;
}

// A rank that still runs, or was killed, may be between its count and its digest.
std::optional<Finding> find_older_than_ring(const AlignedGroup& aligned) {
  const Group& group = aligned.group();
  std::map<uint64_t, std::vector<int>> by_digest;
  for (const auto& [rank, own] : aligned.members) {
    if (fate_of(*rank) != Fate::finished || own->collectives != group.collectives ||
        rank->has(format::kTorchFallback) || rank->operations.size() == rank->operation_count)
      return std::nullopt;
    by_digest[own->digest].push_back(rank->rank());
  }
  if (by_digest.size() < 2 || aligned.members.size() != group.all_members().size())
    return std::nullopt;
  Finding finding{.kind = Kind::mismatch, .is_proved = true};
  const bool has_majority = std::any_of(by_digest.begin(), by_digest.end(), [&](const auto& camp) {
    return camp.second.size() * 2 > aligned.members.size();
  });
  for (const auto& [digest, ranks] : by_digest) {
    if (has_majority && ranks.size() * 2 <= aligned.members.size())
      finding.culprits.insert(finding.culprits.end(), ranks.begin(), ranks.end());
  }
  std::sort(finding.culprits.begin(), finding.culprits.end());
  finding.witness = aligned.members.front().first;
  for (const auto& [rank, own] : aligned.members) {
    if (has_majority && rank->rank() == finding.culprits.front()) finding.witness = rank;
  }
  finding.claim = fmt::format(
      "{} on the kind, root or reduction of a collective on group {}, older than the records reach",
      has_majority ? "differed from the others" : "the ranks disagreed",
      name_group(*finding.witness, group.id));
  return finding;
}

}  // namespace

std::optional<Finding> find_mismatch(const Job& job, const Alignment& alignment) {
  std::optional<Finding> first;
  for (const auto& [id, aligned] : alignment) {
    auto found = find_in_group(job, aligned);
    if (!found) found = find_older_than_ring(aligned);
    if (found &&
        (!first || (share_clock(*found->witness, *first->witness) && found->time < first->time))) {
      first = std::move(found);
    }
  }
  return first;
}

}  // namespace ranktrace::analysis
