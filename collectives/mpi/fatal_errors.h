// Under MPI_ERRORS_ARE_FATAL a failed call never returns. A handler of ours stands in for it: it
// reports the error and then ends the job as MPI would have. The job never sees that handler.
#pragma once

namespace ranktrace::collectives::mpi {

// Call once, after MPI_Init. New communicators inherit the handler.
void watch_fatal_errors();

}  // namespace ranktrace::collectives::mpi
