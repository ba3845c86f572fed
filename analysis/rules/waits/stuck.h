#pragma once

#include "analysis/rules/rules.h"

namespace ranktrace::analysis {

// What `find_stuck` finds with this stall limit.
std::optional<Finding> explain_long_waits(const Job& job, const WaitGraph& graph,
                                          int64_t stall_time);

}  // namespace ranktrace::analysis
