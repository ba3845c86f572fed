// When the watcher reads a running job's records: at once when a rank falls quiet or two seem to
// disagree, and over time for two thirds of 1% of a core at most; for half of that while all ranks
// get on.
#pragma once

#include <cstdint>

#include "common/clock.h"
#include "common/timing.h"

namespace ranktrace::watcher {

class ReviewSchedule {
 public:
  // `newest_quiet` is the shortest time for which any rank that has fallen quiet has been so; 0 if
  // none has.
  bool is_due(bool has_events, int64_t newest_quiet, bool seems_mismatched);
  void note_review(int64_t cost);

 private:
  int64_t credit_ = timing::kReviewCredit;
  int64_t last_cost_ = 0;
  int64_t last_look_ = common::now();
  int64_t last_review_ = common::now();
};

}  // namespace ranktrace::watcher
