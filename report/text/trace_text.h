// A trace as lines: the user's frames with their source, and the rest folded.
#pragma once

#include "report/names.h"
#include "report/text/lines.h"

namespace ranktrace::report {

// With `full`, every frame is shown under its whole name.
void add_trace(Lines& lines, const analysis::Trace& trace, bool full);

}  // namespace ranktrace::report
