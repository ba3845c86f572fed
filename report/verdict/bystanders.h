// Where the ranks that are not to blame were, folded into groups.
#pragma once

#include "report/verdict/verdict.h"

namespace ranktrace::report {

// The largest group comes first.
std::vector<Bystanders> find_bystanders(const Job& job, const Finding& finding,
                                        Symbolizer& symbolizer);

}  // namespace ranktrace::report
