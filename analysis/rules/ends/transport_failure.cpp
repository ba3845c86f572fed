// NCCL's transport failed on one rank, and the others only saw its connections close or timed out.
// The code of an error says little, since InfiniBand's own faults arrive as "remote" ones too.

#include <algorithm>

#include "analysis/graph/rank_work.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/knowledge/symptoms.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {
namespace {

using Ranks = std::vector<const Record*>;

int64_t time_of(const Record* rank) { return transport_failure(*rank)->time; }

bool has_failed_by_itself(const Record& rank) {
  const Error* failure = transport_failure(rank);
  return failure != nullptr && !failure->wording().empty() &&
         !means(*failure, Meaning::peer_gone) && !means(*failure, Meaning::timeout) &&
         !follows_stop_request(rank, failure->time) && !has_timed_out(rank);
}

// A link also fails when its other end aborts or goes.
bool may_have_broken_link(const Record& other, const Record& failed) {
  if (transport_failure(other) != nullptr && !has_timed_out(other)) return false;
  auto trouble = trouble_time(other);
  if (!trouble) trouble = departure_time(other);
  if (!trouble) return false;
  if (share_clock(other, failed)) return *trouble < time_of(&failed);
  // Its launcher stops a rank of another node long after, and finds it waiting.
  const Operation* open = open_operation(other);
  return open == nullptr || *trouble - open->start_time < timing::kSettledWait ||
         has_timed_out(other);
}

// Watchdogs poll now and then, so errors that are seen at about the same time have no order.
void drop_later_ones(Ranks& ranks) {
  std::map<uint64_t, int64_t> first_of_node;
  for (const Record* rank : ranks) {
    int64_t& first = first_of_node.try_emplace(rank->identity.node, INT64_MAX).first->second;
    first = std::min(first, time_of(rank));
  }
  std::erase_if(ranks, [&](const Record* rank) {
    return time_of(rank) - first_of_node[rank->identity.node] > timing::kNotableWait;
  });
}

}  // namespace

Outcome find_transport_failure(const Evidence& evidence) {
  const Job& job = evidence.job;
  Ranks failed;
  for (const Record& rank : job.ranks) {
    if (has_failed_by_itself(rank)) failed.push_back(&rank);
  }
  if (failed.empty() || has_finished(job)) return {};
  const auto is_at_own_end = [](const Record* rank) {
    return means(*transport_failure(*rank), Meaning::own_link);
  };
  found::TransportFailure what{std::ranges::any_of(failed, is_at_own_end)};
  if (what.is_at_own_end) std::erase_if(failed, std::not_fn(is_at_own_end));
  drop_later_ones(failed);

  const Record& first = **std::ranges::min_element(failed, {}, time_of);
  const auto is_on_its_node = [&](const Record* rank) { return share_clock(*rank, first); };
  // Both ends of a broken link see it, and an error on most ranks is no fault of theirs.
  if (!std::ranges::all_of(failed, is_on_its_node) || std::ssize(failed) * 2 > job.world_size)
    return {};
  if (!what.is_at_own_end && (failed.size() > 1 || std::ssize(job.ranks) != job.world_size ||
                              std::ranges::any_of(job.ranks, [&](const Record& other) {
                                return may_have_broken_link(other, first);
                              })))
    return {};

  Finding finding{.kind = Kind::comm_error,
                  .witness = &first,
                  .time = time_of(&first),
                  .error = transport_failure(first),
                  .operation = open_operation(first)};
  for (const Record* rank : failed) finding.culprits.push_back(rank->rank());
  for (const Record& rank : job.ranks) {
    if (transport_failure(rank) != nullptr && !finding.blames(rank.rank()))
      what.failed_later.push_back(rank.rank());
  }
  finding.what = std::move(what);
  return Outcome::of(std::move(finding));
}

}  // namespace ranktrace::analysis
