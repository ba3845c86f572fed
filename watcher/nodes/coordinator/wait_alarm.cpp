#include "watcher/nodes/coordinator/wait_alarm.h"

#include <algorithm>
#include <utility>

#include "common/timing.h"

namespace ranktrace::watcher::nodes {

bool WaitAlarm::is_due(const std::vector<RankWait>& waits, int64_t stall_time, int64_t now) {
  for (; now - last_refill_ >= timing::kRoundCreditRefill;
       last_refill_ += timing::kRoundCreditRefill)
    credit_ = std::min(credit_ + 1, kMaxCredit);
  int64_t longest = 0;
  for (const RankWait& wait : waits) {
    if (!wait.is_for_start) longest = std::max(longest, wait.duration);
  }
  if (longest < longest_now_) longest_ended_ = std::max(longest_ended_, longest_now_);
  longest_now_ = longest;

  bool is_due = false;
  for (const RankWait& wait : waits) {
    // Nodes do not start together. And the reviews see a wait up to a second short of its end.
    const int64_t limit = wait.is_for_start ? timing::kLostNode
                          : credit_ > 0     ? timing::kSettledWait
                                            : 2 * longest_ended_ + timing::kSettledWait;
    if (wait.duration >= std::min(limit, stall_time))
      is_due = std::exchange(reported_[wait.rank], wait.position) != wait.position || is_due;
  }
  return is_due;
}

void WaitAlarm::note_answer(const std::vector<RankWait>& waits) {
  credit_ = std::max(credit_ - 1, 0);
  for (const RankWait& wait : waits) {
    if (wait.duration >= timing::kSettledWait) reported_[wait.rank] = wait.position;
  }
}

}  // namespace ranktrace::watcher::nodes
