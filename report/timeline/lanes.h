// Spreads a rank's operations over tracks, since the slices of one track must nest.
#pragma once

#include <span>
#include <vector>

#include "report/names.h"

namespace ranktrace::report {

struct Slice {
  const analysis::Operation* operation = nullptr;
  int64_t start = 0;
  int64_t end = 0;
  size_t lane = 0;
};

// In the order of their starts. An operation lies under its parent if it ended within it.
// One that is unfinished lasts until `end_of_record`; one whose end is not known has no length.
std::vector<Slice> lay_out(std::span<const analysis::Operation> operations, int64_t end_of_record);

}  // namespace ranktrace::report
