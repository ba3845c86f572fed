// Unwinds the registers and the stack copy that a signal handler saved.
#pragma once

#include <set>

#include "analysis/model/record.h"

namespace ranktrace::analysis {

// Innermost first; at least the faulting frame. Adds to `problems` if a refused file ended it.
std::vector<NativeFrame> unwind(const MachineState& state, std::set<std::string>& problems);

}  // namespace ranktrace::analysis
