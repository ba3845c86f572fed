// Ranks that wait in the same way, as lines of a finding.
#pragma once

#include <span>

#include "analysis/graph/waits.h"
#include "report/names.h"

namespace ranktrace::report {

// `chosen` are indices of standings. Each side says for whom it waits, and in what.
std::vector<Side> sides_of_waits(const analysis::Waits& waits, std::span<const size_t> chosen);

}  // namespace ranktrace::report

namespace ranktrace::analysis {
using report::sides_of_waits;
}
