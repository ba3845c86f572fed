// A test double for MPI's all-reduce, which does nothing. The real one takes so long on a large
// buffer that its noise would hide the cost of a check.
#include <mpi.h>

extern "C" int MPI_Allreduce(const void* /*sendbuf*/, void* /*recvbuf*/, int /*count*/,
                             MPI_Datatype /*datatype*/, MPI_Op /*op*/, MPI_Comm /*comm*/) {
  return MPI_SUCCESS;
}
