// Plays a schedule again and again, each time with one more kind of imbalance evened out.
#pragma once

#include "analysis/slowness/loss.h"
#include "analysis/slowness/schedule.h"

namespace ranktrace::analysis {

struct WhatIf {
  Interval window;

  // What each of these gains, after those before it: even pauses for garbage and for data,
  // transfers no slower than their like, and the same work in each step.
  std::vector<Loss> moving;
  double steady = 0;  // And at last the same work on each rank.

  // The part of the moving losses that came in many notable delays. 0 if they were only a few.
  double lasting = 0;

  bool has_messages = false;
  bool is_blurred = false;  // See `Schedule::is_on_gpu`.

  [[nodiscard]] double moving_time() const {
    double time = 0;
    for (const Loss& loss : moving) time += loss.time;
    return time;
  }
};

WhatIf ask_what_if(const Waiting& waiting);

}  // namespace ranktrace::analysis
