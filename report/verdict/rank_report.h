// Resolves one rank's error and picks the line that shows its cause.
#pragma once

#include "report/verdict/verdict.h"

namespace ranktrace::report {

// `error` may be null. `operation`, if any, gives the location when the error has no user frame.
RankReport make_rank_report(const Job& job, const Record& rank, const Error* error,
                            const Operation* operation, Symbolizer& symbolizer);

// Says what kept the report from showing more.
void note_gaps(RankReport& report, Symbolizer& symbolizer);

// The innermost frame of the user's code. `stack` may be null.
std::optional<Frame> user_frame_of(const Record& rank, const analysis::Stack* stack,
                                   Symbolizer& symbolizer);

// Where the user's code called the operation.
std::optional<Frame> site_of(const Record& rank, const Operation& operation,
                             Symbolizer& symbolizer);

// The same for many ranks, which mostly share their call sites.
class Sites {
 public:
  explicit Sites(Symbolizer& symbolizer) : symbolizer_(symbolizer) {}

  const std::optional<Frame>& of(const Record& rank, const Operation& operation);

 private:
  Symbolizer& symbolizer_;
  std::map<std::tuple<const analysis::Stack*, std::string_view, std::string_view>,
           std::optional<Frame>>
      known_;
};

}  // namespace ranktrace::report
