// Reads the loaded history of a record's ring.
#pragma once

#include "analysis/load/records/arena.h"

namespace ranktrace::analysis {

// It stands for a runtime that only a later release knows, since the rules assume least about it.
inline constexpr Runtime kNeutralRuntime = Runtime::torch;

// An operation with an unknown value is in no channel. Its group is marked, where the counts of the
// other operations may then mislead.
std::vector<Operation> read_operations(const record::Image& image, Arena& arena,
                                       std::span<Group> groups, LaterParts& later);

}  // namespace ranktrace::analysis
