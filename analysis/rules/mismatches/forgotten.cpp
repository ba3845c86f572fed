#include "analysis/rules/mismatches/forgotten.h"

#include <algorithm>

#include "analysis/knowledge/evidence.h"

namespace ranktrace::analysis {
namespace {

using RanksByDigest = std::map<uint64_t, std::vector<const Record*>>;

template <typename Digest>
RanksByDigest camps_by(const AlignedGroup& aligned, Digest Group::*digest) {
  RanksByDigest camps;
  for (const auto& [rank, own] : aligned.members) camps[own->*digest].push_back(rank);
  return camps;
}

bool has_digests_to_compare(const AlignedGroup& aligned) {
  const Group& group = aligned.group();
  bool is_whole = true;
  for (const auto& [rank, own] : aligned.members) {
    if (fate_of(*rank) != Fate::finished || own->collectives != group.collectives ||
        rank->has(format::kTorchFallback))
      return false;
    is_whole = is_whole && rank->operations.size() == rank->operation_count;
  }
  return !is_whole && !group.is_inter() && aligned.members.size() == group.all_members().size();
}

}  // namespace

std::optional<Finding> find_older_than_history(const AlignedGroup& aligned) {
  if (!has_digests_to_compare(aligned)) return std::nullopt;
  RanksByDigest camps = camps_by(aligned, &Group::digest);
  const bool is_in_arguments = camps.size() == 1;
  // A rank that has sent bytes, say, where the others sent floats, has left out other calls.
  if (is_in_arguments && camps_by(aligned, &Group::omission_digest).size() == 1)
    camps = camps_by(aligned, &Group::argument_digest);
  if (camps.size() == 1) return std::nullopt;

  Finding finding{.what = found::ForgottenMismatch{aligned.group().id, is_in_arguments},
                  .kind = Kind::mismatch,
                  .witness = aligned.members.front().first,
                  .certainty = Certainty::proved};
  const auto majority = std::ranges::find_if(
      camps, [&](const auto& camp) { return camp.second.size() * 2 > aligned.members.size(); });
  if (majority == camps.end()) return finding;
  camps.erase(majority);
  for (const auto& [digest, ranks] : camps) {
    for (const Record* rank : ranks) finding.culprits.push_back(rank->rank());
  }
  std::ranges::sort(finding.culprits);
  for (const auto& [rank, own] : aligned.members) {
    if (rank->rank() == finding.culprits.front()) finding.witness = rank;
  }
  return finding;
}

bool differ_on_forgotten_group(const Job& job) {
  if (std::ranges::none_of(job.ranks, &Record::has_forgotten_groups) || !has_finished(job) ||
      !job.missing_ranks().empty())
    return false;
  record::Balance sum{};
  for (const Record& rank : job.ranks) record::add_to(sum, rank.group_balance);
  const auto [calls, omissions, arguments] = sum;
  return calls != 0 || (omissions == 0 && arguments != 0);
}

}  // namespace ranktrace::analysis
