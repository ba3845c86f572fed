#include "watcher/live/review_schedule.h"

#include <algorithm>
#include <utility>

#include "common/timing.h"

namespace ranktrace::watcher {

bool ReviewSchedule::is_due(bool has_events, int64_t newest_quiet, bool seems_mismatched) {
  const int64_t now = common::now();
  credit_ = std::min(credit_ + (now - std::exchange(last_look_, now)) / 150, timing::kReviewCredit);
  const int64_t since = now - last_review_;
  // Half of the credit is kept for the moments at which a hang can first be proved.
  const bool is_urgent =
      newest_quiet >= timing::kQuietRank && newest_quiet < timing::kNewlyQuietRank;
  const bool is_worth_a_look = seems_mismatched && newest_quiet < timing::kNewlyQuietRank;
  if ((is_urgent || is_worth_a_look) && credit_ > 0) return since >= timing::kReviewWhenNewlyQuiet;
  if (has_events && since >= timing::kReviewAfterEventAtLatest) return true;
  const int64_t interval = has_events ? timing::kReviewAfterEvent
                           : newest_quiet != 0
                               ? timing::kReviewWhenQuiet
                               : std::max(timing::kReviewWhenBusy, 300 * last_cost_);
  return credit_ > timing::kReviewCredit / 2 && since >= interval;
}

void ReviewSchedule::note_review(int64_t cost) {
  credit_ = std::max(credit_ - cost, -timing::kReviewCredit);
  last_cost_ = cost;
  last_review_ = common::now();
}

}  // namespace ranktrace::watcher
