// A frame's source lines, with carets under the expression that was running.
#pragma once

#include <string>
#include <vector>

#include "report/names.h"

namespace ranktrace::report {

// `source` holds the lines from the frame's line to its end line.
std::vector<std::string> quote(const analysis::Frame& frame,
                               const std::vector<std::string>& source);

}  // namespace ranktrace::report
