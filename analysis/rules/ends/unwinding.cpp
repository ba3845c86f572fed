// A barrier in a `finally` block keeps an exception from ever being printed: the rank waits there,
// or its transport aborts, while the others are in another operation.

#include <map>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {
namespace {

// The first of the rank's closing operations that were all made under one exception.
const Operation* first_under_exception(const Record& rank) {
  // A watchdog's abort is no step of the thread that raised.
  const Operation* last = find_latest(rank, [](const Operation& each) {
    return each.handling || each.runtime != Runtime::nccl ||
           each.tag.kind != OperationKind::free_group;
  });
  if (last == nullptr || !last->handling) return nullptr;
  const Error& handled = *last->handling;
  if (handled.kind != ErrorKind::python_exception || is_control_flow(handled) ||
      means(handled, Meaning::transport) || follows_stop_request(rank, last->start_time)) {
    return nullptr;
  }
  const Operation* first = last;
  while (first != rank.operations.data() && (first - 1)->handling == last->handling) --first;
  // An exception that a failed operation raised is the victim's, whatever it is called.
  const bool follows_failure = first != rank.operations.data() &&
                               (first - 1)->state == State::failed &&
                               (first - 1)->end_time <= first->start_time;
  return follows_failure ? nullptr : first;
}

// How many ranks made each kind of operation at one step.
using Kinds = std::map<OperationKind, size_t>;
using KindsByStep = std::map<std::pair<uint64_t, uint64_t>, Kinds>;

void count_kinds(const Job& job, KindsByStep& wanted) {
  for (const Record& rank : job.ranks) {
    for (const Operation& operation : rank.operations) {
      if (operation.channel() != Channel::collective) continue;
      const auto step = wanted.find({operation.group, operation.sequence});
      if (step != wanted.end()) ++step->second[operation.tag.kind];
    }
  }
}

// Ranks that make the same operation are all handling it as they should.
bool peers_went_elsewhere(const Operation& own, const Kinds& kinds) {
  if (own.tag.kind == OperationKind::finalize) return true;
  size_t elsewhere = 0;
  size_t alike = 0;
  for (const auto& [kind, count] : kinds) (kind == own.tag.kind ? alike : elsewhere) += count;
  return own.channel() == Channel::collective && elsewhere > 0 && elsewhere + 1 >= alike;
}

const Finding* earlier_mismatch(const Evidence& evidence) {
  for (const Finding* each : evidence.earlier_findings()) {
    if (each->kind == Kind::mismatch && each->error == nullptr) return each;
  }
  return nullptr;
}

}  // namespace

Outcome find_unwinding(const Evidence& evidence) {
  const Job& job = evidence.job;
  const Finding* mismatch = earlier_mismatch(evidence);
  const bool has_mismatch = mismatch != nullptr;
  if (!has_mismatch && !has_failed_rank(job)) return {};
  Finding finding{.what = found::Unwinding{},
                  .kind = Kind::exception,
                  .certainty = has_mismatch ? Certainty::proved : Certainty::likely,
                  .is_hang = has_mismatch && mismatch->is_hang};
  std::vector<Call> calls;
  KindsByStep kinds;
  for (const Record& rank : job.ranks) {
    if (const Operation* operation = first_under_exception(rank)) {
      calls.push_back({&rank, operation});
      kinds.try_emplace({operation->group, operation->sequence});
    }
  }
  if (!calls.empty()) count_kinds(job, kinds);
  for (const auto& [caller, operation] : calls) {
    const Record& rank = *caller;
    if (!peers_went_elsewhere(*operation, kinds[{operation->group, operation->sequence}])) continue;
    finding.culprits.push_back(rank.rank());
    if (finding.witness != nullptr) continue;
    finding.witness = &rank;
    finding.time = operation->start_time;
    finding.error = operation->handling.get();
    finding.operation = operation;
  }
  return finding.witness == nullptr ? Outcome() : Outcome::of(std::move(finding));
}

}  // namespace ranktrace::analysis
