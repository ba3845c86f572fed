// The job's slowdown in words, with its lines resolved.
#pragma once

#include "analysis/slowness/slowdown.h"
#include "report/text/lines.h"
#include "report/verdict/explain.h"

namespace ranktrace::report {

struct ShownLoss {
  analysis::Cause cause = analysis::Cause::rank;
  std::vector<int> ranks;
  double seconds = 0;
  double share = 0;  // Of the job's time.
  std::string text;
  std::optional<Frame> location;
};

struct ShownSlowdown {
  double factor = 1;
  double seconds = 0;  // Of the job, as far as this is about.
  std::vector<ShownLoss> losses;

  [[nodiscard]] std::string headline() const;
};

struct Verdict;

// A `verdict` on a straggler may know its line better, from samples of its stack.
std::optional<ShownSlowdown> show_slowdown(const Job& job, Symbolizer& symbolizer,
                                           const Verdict* verdict = nullptr);

void add_slowdown(Lines& lines, const ShownSlowdown& slowdown);

}  // namespace ranktrace::report
