// The rows of a verdict's table. Each text follows the names of its ranks.
#pragma once

#include <string>

#include "report/names.h"

namespace ranktrace::report {

// "all_gather #3, 36 x int64, shape [4, 9]".
std::string describe_call(const Record& rank, const Operation& operation);

std::string describe_side(const Side& side);
std::string describe_wait(const analysis::Wait& wait);
std::string describe_standstill(const analysis::found::Standstill& standstill);

}  // namespace ranktrace::report
