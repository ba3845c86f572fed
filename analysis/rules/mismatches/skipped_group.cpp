// torch names a new group by how many it has made, so every rank must make every call of new_group.
// After a rank leaves one out, each of its later groups has the name of an earlier one elsewhere.
#include <algorithm>
#include <map>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/mismatches/divergence.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {
namespace {

// A call's members and its site.
using Signature = std::pair<uint32_t, std::string>;
using Camps = std::map<Signature, std::vector<Call>>;

class Signer {
 public:
  Signature of(const Operation& call) {
    const auto [site, is_new] = sites_.try_emplace(call.site.get());
    if (is_new) site->second = key_of(site->first);
    return {call.tag.shape_digest, site->second};
  }

  Camps camps_of(const std::vector<Call>& calls) {
    Camps camps;
    for (const Call& call : calls) {
      if (call.operation->tag.kind == OperationKind::new_group)
        camps[of(*call.operation)].push_back(call);
    }
    return camps;
  }

 private:
  std::map<const Stack*, std::string> sites_;
};

const Operation* next_setup(const Call& call) {
  const auto& operations = call.rank->operations;
  const auto next =
      std::find_if(operations.begin() + (call.operation - operations.data()) + 1, operations.end(),
                   [&](const Operation& each) {
                     return each.channel() == Channel::setup && each.group == call.operation->group;
                   });
  return next == operations.end() ? nullptr : &*next;
}

// Whether the call of the `few` is the one that comes next for the `rest`. Where those have not
// got that far, a majority and the order of the source have to say so.
bool is_one_ahead(const std::vector<Call>& few, const std::vector<Call>& rest, size_t size,
                  Signer& signer) {
  const Operation& own = *few.front().operation;
  bool has_gone_on = false;
  for (const Call& call : rest) {
    const Operation* next = next_setup(call);
    if (next != nullptr && signer.of(*next) == signer.of(own)) return few.size() * 2 <= size;
    has_gone_on = has_gone_on || next != nullptr;
  }
  const Operation& usual = *rest.front().operation;
  return !has_gone_on && rest.size() * 2 > size && own.tag.shape_digest != usual.tag.shape_digest &&
         own.site && usual.site && key_of(own.site.get()) != key_of(usual.site.get()) &&
         !own.site->python.empty() && comes_before(*usual.site, *own.site);
}

// Whether a member from the other side knows no group of this name and these members.
bool is_on_unshared_group(const Job& job, const Record& rank, const Operation& operation,
                          const RankSet& skippers) {
  const Group* group = rank.find_group(operation.group);
  if (group == nullptr || group->has(format::kWorld) || group->runtime != Runtime::torch)
    return false;
  const auto has_skipped = [&](int each) {
    return std::binary_search(skippers.begin(), skippers.end(), each);
  };
  const std::vector<int> members = group->all_members();
  return std::any_of(members.begin(), members.end(), [&](int member) {
    const Record* other = job.find(member);
    return has_skipped(member) != has_skipped(rank.rank()) && other != nullptr &&
           other->find_group(group->id) == nullptr;
  });
}

// All members of the parent take part in that, and not only those of the new group.
bool splits_communicator(const Call& call) {
  return find_latest(*call.rank, [&](const Operation& each) {
           return each.parent == call.operation->number && each.channel() == Channel::collective;
         }) != nullptr;
}

// Some jobs get away with it, as long as no later group has members from both sides.
bool has_done_harm(const Evidence& evidence, const Call& call, const RankSet& skippers,
                   bool& is_waiting) {
  const Operation& skipped = *call.operation;
  const bool is_split = splits_communicator(call);
  std::map<uint64_t, bool> is_unshared;
  for (const Record& rank : evidence.job.ranks) {
    const Operation* open = open_operation(rank);
    const Actor& leader = evidence.graph.actors[evidence.job.index_of(rank)];
    is_waiting = leader.is_held_up() && leader.quiet_time >= timing::kSettledSetup;
    if (open == nullptr || (open->state != State::failed && !is_waiting)) continue;
    if (is_split) return true;
    if (open->channel() == Channel::setup) {
      if (open->group == skipped.group && open->sequence >= skipped.sequence) return true;
      continue;
    }
    const auto [known, is_new] = is_unshared.try_emplace(open->group);
    if (is_new) known->second = is_on_unshared_group(evidence.job, rank, *open, skippers);
    if (known->second) return true;
  }
  return false;
}

RankSet ranks_in(const std::vector<Call>& calls) {
  RankSet ranks;
  for (const Call& call : calls) ranks.push_back(call.rank->rank());
  return ranks;
}

std::optional<Finding> find_skip_among(const Evidence& evidence, const Camps& camps, size_t size,
                                       Signer& signer) {
  for (const auto& [signature, few] : camps) {
    for (const auto& [other, rest] : camps) {
      if (&few == &rest || !is_one_ahead(few, rest, size, signer)) continue;
      const Call& own = few.front();
      const Call& skipped = rest.front();
      bool is_waiting = false;
      if (!has_done_harm(evidence, skipped, ranks_in(few), is_waiting)) continue;
      return Finding{.what = found::SkippedGroup{skipped},
                     .kind = Kind::mismatch,
                     .culprits = ranks_in(few),
                     .witness = own.rank,
                     .time = own.operation->start_time,
                     .operation = own.operation,
                     .sides = {{ranks_in(rest), skipped}, {ranks_in(few), own}},
                     .disputed = own.operation,
                     .certainty = Certainty::proved,
                     .is_hang = is_waiting};
    }
  }
  return std::nullopt;
}

}  // namespace

Outcome find_skipped_group(const Evidence& evidence) {
  // With more, the ranks each make their own groups, and there is no common order to leave.
  constexpr size_t kMaxCamps = 4;
  Signer signer;
  for (const auto& [id, aligned] : evidence.alignment) {
    const size_t size = aligned.group().size;
    if (aligned.members.size() != size) continue;
    for (const auto& [number, calls] : aligned.calls) {
      if (number.first != Channel::setup) break;
      const Camps camps = signer.camps_of(calls);
      if (camps.size() < 2 || camps.size() > kMaxCamps) continue;
      if (auto finding = find_skip_among(evidence, camps, size, signer))
        return Outcome::of(std::move(*finding));
    }
  }
  return {};
}

}  // namespace ranktrace::analysis
