// What failed CUDA and NCCL calls say about a rank's end.
#pragma once

#include <optional>

#include "analysis/model/job.h"

namespace ranktrace::analysis {

// NVML tells of every process on a GPU, and a fault of this rank's program would have shown.
bool is_of_other_process(const Record& rank, const format::Xid& xid);

// The sticky error, unless the rank has reset its GPU and gone on.
const Error* open_fault(const Record& rank);

// The fault or failed call that explains `ending`, or with none, the rank's leaving. Else null.
const Error* failed_gpu_call_before(const Record& rank, const Error* ending);

// The first error of NCCL's transport, and when the rank aborted work for which it had waited in
// vain. Nothing if it has recovered since.
const Error* transport_failure(const Record& rank);
std::optional<int64_t> give_up_time(const Record& rank);

// The earlier of the two. The rank may run on, but its streams then show nothing true.
std::optional<int64_t> breakdown_time(const Record& rank);

// Whether NCCL's transport failed, and no communication has succeeded since.
bool lost_nccl_peers(const Record& rank);

// Whether the rank ended itself because a wait for NCCL took too long. Work that merely happened to
// be pending does not count.
bool gave_up_on_nccl(const Record& rank, const Error& ending);

// For a CUDA error that only a framework's exception tells of: its code, or 0 if that is unknown.
std::optional<int> cuda_error_in(const Error& error);

// Whether an exception speaks of this failed call, or of CUDA or NCCL at all.
bool mentions(const Error& error, const Error& call);

}  // namespace ranktrace::analysis
