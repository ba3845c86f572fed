// Puts the unrelated clocks of a job's nodes on one axis.
#pragma once

#include <map>

#include "report/names.h"

namespace ranktrace::report {

inline constexpr std::string_view kNotAligned = "not aligned";

struct NodeClock {
  int64_t offset = 0;  // Added to the node's times.
  std::string_view basis;
};

// By node. `anchor` is a rank of the node whose clock stays as it is.
std::map<uint64_t, NodeClock> align_clocks(const analysis::Job& job,
                                           const analysis::Record& anchor);

// The latest time that the record holds.
int64_t end_of_record(const analysis::Record& rank);

// Times come from files, so a sum may wrap but must not overflow.
inline int64_t shifted(int64_t time, int64_t offset) {
  return static_cast<int64_t>(static_cast<uint64_t>(time) + static_cast<uint64_t>(offset));
}

inline int64_t distance(int64_t from, int64_t to) {
  return static_cast<int64_t>(static_cast<uint64_t>(to) - static_cast<uint64_t>(from));
}

}  // namespace ranktrace::report
