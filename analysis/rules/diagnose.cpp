#include <fmt/format.h>

#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/load/load.h"
#include "analysis/rules/dumps.h"
#include "analysis/rules/rules.h"
#include "common/clock.h"
#include "common/settings.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

// Without a common clock, the finding that came first in the list stands.
bool precedes(const Finding& challenger, const Finding& holder) {
  if (!share_clock(*challenger.witness, *holder.witness)) return false;
  // A death is seen only once the kernel has freed the rank's memory, and by then a peer may have
  // crashed on that memory inside its operation.
  const Error* fatal = fatal_error(*holder.witness);
  const bool faulted = holder.kind == Kind::cuda_error && holder.witness != challenger.witness &&
                       (fatal == nullptr || fatal->time > challenger.time);
  const bool may_follow_death = challenger.kind == Kind::killed &&
                                (holder.kind == Kind::crash || faulted) &&
                                open_operation(*holder.witness) != nullptr;
  return challenger.time < holder.time + (may_follow_death ? common::kSecond : 0);
}

// A mismatch leaves wrong data behind, on which a rank may fail soon after.
bool explains(const Finding& mismatch, const Finding& failure) {
  constexpr uint64_t kSoon = 3;
  if (mismatch.disputed == nullptr) return false;
  const auto& operations = failure.witness->operations;
  const auto own = std::find_if(operations.begin(), operations.end(), [&](const Operation& each) {
    return has_same_number(each, *mismatch.disputed);
  });
  if (own == operations.end()) return mismatch.is_hang && precedes(mismatch, failure);
  const auto completed_since = std::count_if(own + 1, operations.end(), [](const Operation& each) {
    return each.parent == 0 && each.state == record::State::completed;
  });
  const bool came_first =
      own->start_time <= failure.time &&
      (!share_clock(*mismatch.witness, *failure.witness) || mismatch.time <= failure.time);
  return came_first && !own->handling && static_cast<uint64_t>(completed_since) < kSoon;
}

// An exit, an abort or an exception may only be what the job made of a failed call.
void name_gpu_cause(Finding& finding) {
  if (finding.kind != Kind::exception && finding.kind != Kind::crash &&
      finding.kind != Kind::exited)
    return;
  const Error* call = call_behind(*finding.witness, finding.error);
  const Error* told = call != nullptr ? call : finding.error;
  const bool is_cuda =
      told != nullptr && (told->kind == record::ErrorKind::cuda_error || cuda_error_in(*told));
  if (call == nullptr && !is_cuda) return;
  finding.kind = is_cuda ? Kind::cuda_error : Kind::comm_error;
  finding.claim.clear();
}

// Something that one rank did, or that happened to it.
std::optional<Finding> find_cause(const Job& job, const Alignment& alignment) {
  std::optional<Finding> cause = find_gpu_fault(job);
  const auto consider = [&](std::optional<Finding> other) {
    if (other && (!cause || precedes(*other, *cause))) cause = std::move(other);
  };
  consider(find_failure(job));
  consider(find_killed(job));
  std::optional<Finding> mismatch = find_mismatch(job, alignment);
  if (!mismatch) mismatch = find_message_mismatch(job);
  if (cause && mismatch && explains(*mismatch, *cause)) cause.reset();
  if (!cause) cause = find_missing_storage(job);
  if (!cause) {
    cause = find_unwinding(job, mismatch.has_value());
    if (cause && mismatch) cause->is_hang = mismatch->is_hang;
  }
  if (!cause && mismatch) return mismatch;
  // A rank that is blamed already left because of that.
  if (auto left = find_left_early(job); left && (!cause || cause->witness != left->witness)) {
    consider(std::move(left));
  }
  if (!cause) return std::nullopt;
  name_gpu_cause(*cause);
  if (mismatch && mismatch->disputed != nullptr && !mismatch->disputed->handling &&
      mismatch->time < cause->time) {
    cause->notes.push_back("earlier, the ranks had disagreed in " + mismatch->disputed->name);
  }
  return cause;
}

// Whoever stopped the job may have done so because it seemed to hang.
void add_awaited_rank(const Job& job, const Waits& waits, Finding& stopped) {
  auto stuck = find_stuck(job, waits, {2 * common::kSecond});
  if (!stuck || stuck->culprits.empty()) return;
  stopped.witness = stuck->witness;
  stopped.operation = stuck->operation;
  stopped.snapshot = stuck->snapshot;
  stopped.sides = std::move(stuck->sides);
  stopped.notes = {
      fmt::format("by then, the others had been waiting for {} for {} s, which is less than "
                  "RANKTRACE_STALL_SECONDS",
                  name_ranks(stuck->culprits), stuck->duration / common::kSecond)};
}

}  // namespace

Limits limits_for(const Job& job) {
  const int64_t of_job = job.ranks.empty() ? 0 : job.ranks.front().stall_time;
  if (of_job > 0 && common::text_of(common::setting::kStallSeconds).empty()) return {of_job};
  return {common::duration_of(common::setting::kStallSeconds)};
}

Finding diagnose(const Job& job, const Limits& limits) {
  if (job.is_imported()) return diagnose_dumps(job, limits);
  const Alignment alignment = align(job);
  if (auto cause = find_cause(job, alignment)) return *cause;
  const Waits waits = find_waits(job);
  if (auto deadlock = find_deadlock(job, waits, limits)) return *deadlock;
  const auto stuck = find_stuck(job, waits, limits);
  if (stuck && !stuck->culprits.empty()) return *stuck;
  if (auto lost = find_lost_node(job, waits, limits)) return *lost;
  if (stuck) return *stuck;
  if (auto unexplained = find_unexplained(job, limits)) {
    if (unexplained->kind == Kind::interrupted) add_awaited_rank(job, waits, *unexplained);
    return *unexplained;
  }
  return find_straggler(job, alignment).value_or(Finding{});
}

Finding diagnose_in_depth(Job& job, const Limits& limits) {
  constexpr size_t kMaxRanks = 16;
  Finding finding = diagnose(job, limits);
  std::vector<int> ranks;
  for (const Record* rank : {finding.witness, finding.peer}) {
    if (rank != nullptr) ranks.push_back(rank->rank());
  }
  for (const Side& side : finding.sides) ranks.push_back(side.rank->rank());
  ranks.resize(std::min(ranks.size(), kMaxRanks));
  if (read_whole_records(job, ranks) && !job.ranks.empty()) return diagnose(job, limits);
  return job.ranks.empty() ? Finding{.kind = Kind::incomplete, .claim = "no record can be read"}
                           : finding;
}

}  // namespace ranktrace::analysis
