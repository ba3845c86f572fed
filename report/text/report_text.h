// Reports and verdicts as prefixed lines.
#pragma once

#include <string>

#include "report/text/lines.h"
#include "report/verdict/verdict.h"

namespace ranktrace::report {

Text render_rank_report(const RankReport& report, bool full, std::string_view prefix);

// The one line of a rank that failed only because of the others.
Text render_victim(const RankReport& report, const analysis::Finding& finding);

// The first line of `render_verdict`.
Text render_headline(const Verdict& verdict, std::string_view title = "verdict");

// Under 4 KB, since Kubernetes keeps no more. With a folder, it ends by naming the records.
Text render_verdict(const Verdict& verdict, std::string_view folder = {},
                    std::string_view title = "verdict");

// A table of ranks and what they did.
void add_sides(Lines& lines, std::span<const ShownSide> sides, size_t limit);

// What `ranktrace report` prints: the witness's report, the verdict, and what else was found.
Text render_report(const analysis::Job& job, const Verdict& verdict, bool full);

// The operations still in each rank's ring.
Text render_operations(const analysis::Job& job, analysis::Symbolizer& symbolizer);

}  // namespace ranktrace::report
