// Pass microbatches along a pipeline, whose last stage also computes the loss.
#include <mpi.h>

#include <chrono>
#include <thread>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int stage = 0;
  int stages = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &stage);
  MPI_Comm_size(MPI_COMM_WORLD, &stages);
  const int previous = stage > 0 ? stage - 1 : MPI_PROC_NULL;
  const int next = stage + 1 < stages ? stage + 1 : MPI_PROC_NULL;

  float hidden = 0;
  for (int microbatch = 0; microbatch < 30; ++microbatch) {
    MPI_Recv(&hidden, 1, MPI_FLOAT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // <- cause
    std::this_thread::sleep_for(std::chrono::milliseconds(next == MPI_PROC_NULL ? 100 : 10));
    MPI_Ssend(&hidden, 1, MPI_FLOAT, next, 0, MPI_COMM_WORLD);
  }
  MPI_Finalize();
}
