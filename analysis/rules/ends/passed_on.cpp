#include "analysis/rules/ends/passed_on.h"

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gist.h"
#include "analysis/knowledge/raises.h"

namespace ranktrace::analysis {
namespace {

// Telling the others takes a few collectives: sizes and objects, there and back.
constexpr size_t kMaxCallsToTell = 8;

// The failed rank's message may be on another node, and this rank's own then stands for it.
bool is_quoted_in(const Record& rank, const Raise& raise, const Error& failure) {
  return quotes(failure, *raise.error) ||
         (is_quoted_at_end(rank, *raise.error) && fatal_error(rank)->type == failure.type);
}

// A job keeps an exception in order to raise it once it has told the others, and their end may
// come first.
bool was_kept_to_raise(const Job& job, const Record& rank, const Raise& raise) {
  if (!raise.is_held || fatal_error(rank) != nullptr || !passes_users_code(rank, raise))
    return false;
  const std::array alone{rank.rank()};
  return std::ranges::count(own_raises(job, rank, alone), &raise) != 0;
}

// One that it had before its last collectives, and that it or the failed rank then raised in some
// form.
const Raise* origin_on(const Job& job, const Record& rank, const Error& failure) {
  const auto& raises = rank.interpreter.raises;
  const auto found = std::find_if(raises.rbegin(), raises.rend(), [&](const Raise& raise) {
    if (!may_be_cause(raise) ||
        !(is_quoted_in(rank, raise, failure) || is_in_chain(raise, fatal_error(rank)) ||
          was_kept_to_raise(job, rank, raise)))
      return false;
    const size_t calls = count_calls_since(rank, raise);
    return calls > 0 && calls <= kMaxCallsToTell && rounds_of(rank, raise) == 1;
  });
  return found == raises.rend() ? nullptr : &*found;
}

}  // namespace

void trace_passed_on_error(const Job& job, Finding& finding) {
  if (finding.as<found::Failure>() == nullptr || finding.kind != Kind::exception) return;
  const Error& failure = *finding.error;
  const Operation* told_in = last_communication(*finding.witness);
  if (told_in == nullptr || told_in->channel() != Channel::collective) return;
  RankSet origins;
  const Raise* first = nullptr;
  for (const Record& rank : job.ranks) {
    const Raise* raise = has_made(rank, *told_in) ? origin_on(job, rank, failure) : nullptr;
    if (raise == nullptr) continue;
    origins.push_back(rank.rank());
    if (first == nullptr) first = raise;
  }
  // If the failed rank is the only one to have had it, nothing was passed on.
  if (origins.empty() || origins.size() == job.ranks.size() || origins == finding.culprits) return;
  const Record& origin = *job.find(origins.front());
  const Error* own_end = fatal_error(origin);
  finding.what = found::Failure{.passed_on_as = &failure};
  finding.culprits = std::move(origins);
  finding.witness = &origin;
  finding.error = is_in_chain(*first, own_end) ? own_end : first->error.get();
  finding.time = first->error->time;
  finding.operation = last_communication(origin);
}

}  // namespace ranktrace::analysis
