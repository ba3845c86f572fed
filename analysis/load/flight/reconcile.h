// Fills in what each dump of a job lacks from the others, and declares what all of them lack.
#pragma once

#include "analysis/load/flight/dump.h"

namespace ranktrace::analysis::flight {

using Dumps = std::vector<Dump*>;

// Moves the records of the dumps, which are in the order of their ranks, into the job.
void reconcile(const Dumps& dumps, Job& job);

}  // namespace ranktrace::analysis::flight
