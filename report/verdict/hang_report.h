// The report on a rank that has no error to show: it is elsewhere than the others, or late.
#pragma once

#include "report/verdict/verdict.h"

namespace ranktrace::report {

// It has a headline only if the evidence gives a better one than the finding.
RankReport make_hang_report(const Finding& finding, Symbolizer& symbolizer);

// The stack of a DataLoader worker that the rank's snapshot waits for, or null.
const analysis::Snapshot* awaited_worker(const Record& rank, const analysis::Snapshot& own);

}  // namespace ranktrace::report
