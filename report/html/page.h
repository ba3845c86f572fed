// The report as one HTML file that needs nothing else.
#pragma once

#include <string>

#include "report/verdict/verdict.h"

namespace ranktrace::report {

std::string report_html(const analysis::Job& job, const analysis::Finding& finding,
                        const Verdict& verdict, bool full, analysis::Symbolizer& symbolizer);

}  // namespace ranktrace::report
