// A rank knows only its own place in an NCCL communicator. The members come from all the records.
#pragma once

#include "analysis/model/job.h"

namespace ranktrace::analysis {

// A member that no record names, and that cannot be inferred, is -1.
void join_nccl_groups(Job& job);

// torch cannot say when its work on a GPU ends, so each operation takes its NCCL calls' state.
void adopt_nccl_states(Record& rank);

// The id that `join_nccl_groups` has given the group.
uint64_t unaliased(const Job& job, uint64_t group);

}  // namespace ranktrace::analysis
