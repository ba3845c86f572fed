// All that the page shows, as JSON for its scripts. It is no interface, and may change.
#pragma once

#include <string>

#include "report/verdict/verdict.h"

namespace ranktrace::report {

// ASCII without a "<", so that it cannot end the element that holds it.
std::string page_data(const analysis::Job& job, const analysis::Finding& finding,
                      const Verdict& verdict, bool full, analysis::Symbolizer& symbolizer);

}  // namespace ranktrace::report
