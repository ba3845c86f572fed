// Mismatches whose calls are no longer in the records. Digests outlast them.
#pragma once

#include "analysis/graph/alignment.h"
#include "analysis/rules/finding.h"

namespace ranktrace::analysis {

// Both need a job that has finished: a rank that still runs, or was killed, may be between its
// count and its digest.
std::optional<Finding> find_older_than_history(const AlignedGroup& aligned);

// A record gives the place of a freed group to a new one. What is left does not say who differed.
bool differ_on_forgotten_group(const Job& job);

}  // namespace ranktrace::analysis
