// The ranks that wait least, step after step, are those for which the others wait.
#pragma once

#include "analysis/slowness/loss.h"
#include "analysis/slowness/waiting.h"
#include "common/timing.h"

namespace ranktrace::analysis {

struct StragglerBar {
  int steps = 20;
  int64_t cost = timing::kStragglerCost;
};

struct SteadyDelay {
  Loss loss;  // Its time is how much longer the peer waited.
  const Record* peer = nullptr;
  Interval window;
};

// In the longest window of the run that has one.
std::optional<SteadyDelay> find_steady_delay(const Job& job, const Waiting& waiting,
                                             const StragglerBar& bar);

// Says why these ranks, of which `witness` is one, had `excess` more to do than `peer`, and where.
Loss explain_excess(const Job& job, RankSet ranks, const WaitingCurve& witness,
                    const WaitingCurve& peer, Interval window, double excess);

}  // namespace ranktrace::analysis
