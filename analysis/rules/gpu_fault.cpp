// A kernel's fault kills its context. The rank may not notice for long, while its peers time out.
#include <fmt/format.h>

#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/rules/rules.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

const Error* own_fault(const Record& rank) {
  const Error* fault = open_fault(rank);
  return fault == nullptr || is_transport_failure(*fault) || follows_stop_request(rank, fault->time)
             ? nullptr
             : fault;
}

bool holds_up_a_peer(const Job& job, const Record& faulted) {
  return std::any_of(job.ranks.begin(), job.ranks.end(), [&](const Record& peer) {
    return &peer != &faulted &&
           std::any_of(peer.operations.begin(), peer.operations.end(), [&](const Operation& each) {
             return each.runtime == record::Runtime::nccl && each.state == record::State::posted &&
                    waits_for(peer, each, faulted);
           });
  });
}

}  // namespace

std::optional<Finding> find_gpu_fault(const Job& job) {
  const Record* first = nullptr;
  for (const Record& rank : job.ranks) {
    const Error* fault = own_fault(rank);
    if (fault != nullptr && (first == nullptr || (share_clock(rank, *first) &&
                                                  fault->time < own_fault(*first)->time))) {
      first = &rank;
    }
  }
  if (first == nullptr || (!has_failed_rank(job) && !holds_up_a_peer(job, *first))) {
    return std::nullopt;
  }
  const Error& fault = *own_fault(*first);
  const Error* fatal = fatal_error(*first);
  Finding finding{.kind = Kind::cuda_error,
                  .witness = first,
                  .time = fault.time,
                  .error = fatal != nullptr && fatal->time >= fault.time ? fatal : &fault,
                  .operation = last_communication(*first)};

  // Once a rank is gone, its peers may fault on the memory that they shared with it.
  std::vector<int> later;
  for (const Record& rank : job.ranks) {
    const Error* other = own_fault(rank);
    if (other == nullptr) continue;
    const bool may_follow = share_clock(rank, *first) && other->time > last_seen_time(*first);
    (other->code == fault.code && !may_follow ? finding.culprits : later).push_back(rank.rank());
  }
  if (finding.culprits.empty()) finding.culprits = {first->rank()};
  std::erase(later, first->rank());
  if (!later.empty()) finding.notes.push_back(name_ranks(later) + " had a CUDA fault too, later");
  if (const Operation* operation = unfinished_without_storage(*first)) {
    finding.claim = fmt::format("had {} from a buffer without storage in {}",
                                name_cuda_error(fault.code), name_operation(*first, *operation));
  }
  return finding;
}

}  // namespace ranktrace::analysis
