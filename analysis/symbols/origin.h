// Tells the user's code from everybody else's.
#pragma once

#include "analysis/symbols/frame.h"

namespace ranktrace::analysis {

// Sets each frame's origin and short file name.
void classify(Trace& trace, const Record& rank);

bool is_interpreter_loop(const Frame& frame);
bool is_cxx_runtime(const Frame& frame);

}  // namespace ranktrace::analysis
