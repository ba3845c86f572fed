// A kernel's fault kills its context. The rank may not notice for long, while its peers time out.

#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {
namespace {

const Error* own_fault(const Record& rank) {
  const Error* fault = open_fault(rank);
  return fault == nullptr || means(*fault, Meaning::transport) ||
                 follows_stop_request(rank, fault->time) ||
                 breakdown_time(rank).value_or(INT64_MAX) < fault->time
             ? nullptr
             : fault;
}

bool holds_up_a_peer(const Job& job, const Record& faulted) {
  const WaitGraph graph = graph_aftermath(job, {faulted.rank()});
  return std::any_of(graph.actors.begin(), graph.actors.end(), [&](const Actor& actor) {
    return actor.rank != &faulted && actor.waits() && actor.operation->state == State::posted &&
           graph.lacks(actor, job.index_of(faulted));
  });
}

}  // namespace

Outcome find_gpu_fault(const Evidence& evidence) {
  const Job& job = evidence.job;
  const Record* first = nullptr;
  for (const Record& rank : job.ranks) {
    const Error* fault = own_fault(rank);
    if (fault != nullptr && (first == nullptr || (share_clock(rank, *first) &&
                                                  fault->time < own_fault(*first)->time))) {
      first = &rank;
    }
  }
  const auto is_in_trouble = [](const Record& rank) { return is_falling_apart(rank); };
  if (first == nullptr ||
      (std::ranges::none_of(job.ranks, is_in_trouble) && !holds_up_a_peer(job, *first)))
    return {};
  const Error& fault = *own_fault(*first);
  const Error* fatal = fatal_error(*first);
  Finding finding{.kind = Kind::cuda_error,
                  .witness = first,
                  .time = fault.time,
                  .error = fatal != nullptr && fatal->time >= fault.time ? fatal : &fault,
                  .operation = last_communication(*first)};

  // Once a rank is gone, its peers may fault on the memory that they shared with it.
  found::GpuFault what{.without_storage = unfinished_without_storage(*first)};
  RankSet& later = what.faulted_later;
  for (const Record& rank : job.ranks) {
    const Error* other = own_fault(rank);
    if (other == nullptr) continue;
    const bool may_follow = share_clock(rank, *first) && other->time > last_seen_time(*first);
    (other->code == fault.code && !may_follow ? finding.culprits : later).push_back(rank.rank());
  }
  if (finding.culprits.empty()) finding.culprits = {first->rank()};
  std::erase(later, first->rank());
  finding.what = std::move(what);
  return Outcome::of(std::move(finding));
}

}  // namespace ranktrace::analysis
