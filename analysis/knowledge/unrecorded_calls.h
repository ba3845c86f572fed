// Signs that a rank is inside a call which is not recorded, and may wait for its peers there.
#pragma once

#include "analysis/model/job.h"

namespace ranktrace::analysis {

// `snapshot` may be null.
bool is_in_cuda_call(const Record& rank, const Snapshot* snapshot);

// The same, or nothing shows that it is not. Its GPU may then be in a collective that is not seen:
// a graph's, or a custom kernel's.
bool may_be_in_cuda_call(const Record& rank, const Snapshot* snapshot);

// These unwind the snapshot, so they are for a few ranks only. Triton and cuBLAS call the driver.
bool is_inside_mpi(const Job& job, const Record& rank, const Snapshot* snapshot);
bool is_inside_driver(const Job& job, const Record& rank, const Snapshot* snapshot);

bool is_mpi_library(const NativeFrame& frame);

}  // namespace ranktrace::analysis
