// What a node sends to the others through a channel that anybody may read. A summary is a record
// that holds only what the rules go by: no message, no source text, no address in memory, and no
// digest of the job's numbers.
#pragma once

#include <span>

#include "analysis/model/record.h"

namespace ranktrace::analysis {

enum class Extent {
  identity,  // Only who the ranks are.
  recent,    // Their last operations.
  whole,     // As many operations as the job's size affords, and how the ranks spent their time.
};

inline constexpr uint32_t kRecentOperations = 64;

// A pack of the summaries of the records at these paths, in which equal ranks are merged. One that
// cannot be read is left out.
std::string summarize(std::span<const std::string> paths, Extent extent, format::Meeting meeting);

}  // namespace ranktrace::analysis
