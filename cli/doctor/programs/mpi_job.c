// The self-test on MPI: rank 1 gives up while rank 0 waits for it.
#include <mpi.h>

int main(int argc, char** argv) {
  int rank = 0;
  int step = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (step = 0; step < 3; ++step) {
    if (step == 2 && rank == 1) MPI_Abort(MPI_COMM_WORLD, 1);  // <- cause
    MPI_Barrier(MPI_COMM_WORLD);
  }
  return MPI_Finalize();
}
