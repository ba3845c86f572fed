// How much longer the job takes than it would with its work evened out, and why.
#pragma once

#include "analysis/slowness/loss.h"
#include "analysis/slowness/waiting.h"

namespace ranktrace::analysis {

struct Slowdown {
  double time = 0;           // Which this is about, in nanoseconds.
  std::vector<Loss> losses;  // The largest first. Trifles are left out.
  double factor = 1;
};

// Nothing if the records hold less than a second or 20 operations of two ranks.
std::optional<Slowdown> estimate_slowdown(const Job& job);

}  // namespace ranktrace::analysis
