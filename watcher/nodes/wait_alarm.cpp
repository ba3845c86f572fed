#include "watcher/nodes/wait_alarm.h"

#include <algorithm>
#include <utility>

#include "analysis/rules/rules.h"

namespace ranktrace::watcher {

using analysis::kSettledTime;
using analysis::Standing;

bool WaitAlarm::is_due(const analysis::Waits& waits, int64_t stall_time, int64_t now) {
  for (; now - last_refill_ >= kRefillTime; last_refill_ += kRefillTime)
    credit_ = std::min(credit_ + 1, kMaxCredit);
  int64_t longest = 0;
  for (const Standing& standing : waits.standings) {
    if (standing.waits() && standing.operation->tag.kind != record::OperationKind::init)
      longest = std::max(longest, standing.quiet_time);
  }
  if (longest < longest_now_) longest_ended_ = std::max(longest_ended_, longest_now_);
  longest_now_ = longest;

  bool is_due = false;
  for (const Standing& standing : waits.standings) {
    if (!standing.waits()) continue;
    // Nodes do not start together. And the reviews see a wait up to a second short of its end.
    const int64_t limit = standing.operation->tag.kind == record::OperationKind::init
                              ? analysis::kLostTime
                          : credit_ > 0 ? kSettledTime
                                        : 2 * longest_ended_ + kSettledTime;
    const uint64_t position = standing.rank->operation_count;
    if (standing.quiet_time >= std::min(limit, stall_time))
      is_due = std::exchange(reported_[standing.rank->rank()], position) != position || is_due;
  }
  return is_due;
}

void WaitAlarm::note_answer(const analysis::Waits& waits) {
  credit_ = std::max(credit_ - 1, 0);
  for (const Standing& standing : waits.standings) {
    if (standing.waits() && standing.quiet_time >= kSettledTime)
      reported_[standing.rank->rank()] = standing.rank->operation_count;
  }
}

}  // namespace ranktrace::watcher
