// The job as a timeline, in the JSON trace event format that Perfetto opens.
#pragma once

#include <functional>

#include "report/verdict/verdict.h"

namespace ranktrace::report {

// Hands the text over in parts, since it may be large.
void write_timeline(const analysis::Job& job, const analysis::Finding& finding,
                    const Verdict& verdict, analysis::Symbolizer& symbolizer,
                    const std::function<void(std::string_view)>& write);

}  // namespace ranktrace::report
