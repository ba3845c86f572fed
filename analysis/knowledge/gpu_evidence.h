// What failed CUDA and NCCL calls say about a rank's end.
#pragma once

#include <optional>

#include "analysis/model/job.h"

namespace ranktrace::analysis {

// The sticky error, unless the rank has reset its GPU and gone on.
const Error* open_fault(const Record& rank);

// The fault or failed call that explains `ending`, or with none, the rank's leaving. Else null.
const Error* failed_gpu_call_before(const Record& rank, const Error* ending);

// Whether NCCL's transport failed, and no communication has succeeded since.
bool lost_nccl_peers(const Record& rank);

// Whether the rank ended itself after a long wait for NCCL: a time limit of the job's own making.
bool gave_up_on_nccl(const Record& rank, const Error& ending);

// For a CUDA error that only a framework's exception tells of: its code, or 0 if that is unknown.
std::optional<int> cuda_error_in(const Error& error);

}  // namespace ranktrace::analysis
