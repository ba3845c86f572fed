// The words for what was not recorded, not read or not checked.
#pragma once

#include <string>

#include "report/names.h"

namespace ranktrace::report {

// A whole note, with what to do about it where there is something.
std::string describe_gap(const Job& job, const analysis::Gap& gap);

// To follow "a wait leads to".
std::string name_dead_end(const Job& job, const analysis::Gap& gap);

}  // namespace ranktrace::report
