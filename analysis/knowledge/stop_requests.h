// A request to stop explains how a rank ends only if the job obeyed it. Many take the signal as a
// call for a checkpoint, and go on.
#pragma once

#include "analysis/model/job.h"

namespace ranktrace::analysis {

// Takes the requests that were survived out of the job's records.
void forget_survived_stop_requests(Job& job);

}  // namespace ranktrace::analysis
