// Hands the buffers of MPI's collectives to the value checks, if the host can read them.
#pragma once

#include "collectives/mpi/description.h"

namespace ranktrace::collectives::mpi {

// Before the call.
void check_buffers(Future future, const Description& description);

// The operation has succeeded, and the job has yet to learn of that.
void check_result_of(Future future);

}  // namespace ranktrace::collectives::mpi
