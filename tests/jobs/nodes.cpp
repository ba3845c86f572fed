// An MPI job for several hosts. It works until the file `go` appears, and then rank 3 does as told.
#include <mpi.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string_view>

namespace {

void work_until_told(int rank) {
  for (int round = 0, is_told = 0; is_told == 0; ++round) {
    is_told = access("go", F_OK) == 0 ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &is_told, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (round == 0 && rank == 0) std::fputs("working\n", stderr);
    usleep(20'000);
  }
}

}  // namespace

int main(int count, char** words) {
  MPI_Init(&count, &words);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const std::string_view way = words[1];
  work_until_told(rank);

  int value = 0;
  if (way == "ring") {
    const int next = (rank + 1) % size;
    MPI_Recv(&value, 1, MPI_INT, next, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // <- ring
  }
  if (rank == 3) {
    if (way == "crash") raise(SIGSEGV);  // <- crash
    if (way == "killed_late") sleep(5);
    if (way == "killed" || way == "killed_late") raise(SIGKILL);
    if (way == "stuck") sleep(100);  // <- stuck
    if (way == "slow") sleep(3);
    if (way == "mismatch") MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);  // <- mismatch
  }
  MPI_Op reduction = rank == 3 && way == "wrong_numbers" ? MPI_MIN : MPI_SUM;
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, reduction, MPI_COMM_WORLD);
  MPI_Finalize();
}
