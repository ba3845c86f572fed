// A frame's source lines, with carets under the expression that was running.
#pragma once

#include <string>
#include <vector>

#include "report/names.h"
#include "report/text/styled.h"

namespace ranktrace::report {

struct QuotedLine {
  std::string text;
  Style style = Style::plain;
};

// `source` holds the lines from the frame's line to its end line.
std::vector<QuotedLine> quote(const analysis::Frame& frame, const std::vector<std::string>& source);

}  // namespace ranktrace::report
