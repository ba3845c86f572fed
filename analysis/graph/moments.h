// The instant at which each node of a failed job is looked at.
#pragma once

#include <map>

#include "analysis/model/job.h"

namespace ranktrace::analysis {

// By node, on its own clock. One failure sets off the rest, so that is the node's first, or the
// time at which another node timed out. A node without either is not listed.
std::map<uint64_t, int64_t> first_trouble_by_node(const Job& job);

}  // namespace ranktrace::analysis
