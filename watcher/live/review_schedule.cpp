#include "watcher/live/review_schedule.h"

#include <algorithm>
#include <utility>

namespace ranktrace::watcher {

bool ReviewSchedule::is_due(bool has_events, int64_t newest_quiet) {
  using common::kMillisecond;
  using common::kSecond;
  const int64_t now = common::now();
  credit_ = std::min(credit_ + (now - std::exchange(last_look_, now)) / 150, kMaxCredit);
  const int64_t since = now - last_review_;
  // Half of the credit is kept for the moments at which a hang can first be proved.
  const bool is_urgent = newest_quiet >= kQuietTime && newest_quiet < 3 * kQuietTime;
  if (is_urgent && credit_ > 0) return since >= 200 * kMillisecond;
  if (has_events && since >= 5 * kSecond) return true;
  const int64_t interval = has_events          ? 400 * kMillisecond
                           : newest_quiet != 0 ? kSecond
                                               : std::max(2 * kSecond, 300 * last_cost_);
  return credit_ > kMaxCredit / 2 && since >= interval;
}

void ReviewSchedule::note_review(int64_t cost) {
  credit_ = std::max(credit_ - cost, -kMaxCredit);
  last_cost_ = cost;
  last_review_ = common::now();
}

}  // namespace ranktrace::watcher
