// MPI jobs that hang, disagree or wait. The argument names the way, and rank 1 is at fault.
#include <mpi.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

namespace {

int rank;
std::vector<int> input(1 << 18);
std::vector<int> output(1 << 18);
std::atomic<bool> is_ready = false;

void barrier() {
  MPI_Barrier(MPI_COMM_WORLD);  // <- barrier
}

void reduce(int count, MPI_Datatype type, MPI_Op operation) {
  MPI_Allreduce(input.data(), output.data(), count, type, operation, MPI_COMM_WORLD);  // <- reduce
}

void gather(int room) {
  int* const into = output.data();
  MPI_Gather(input.data(), 4, MPI_INT, into, room, MPI_INT, 1, MPI_COMM_WORLD);  // <- gather
}

void broadcast(int root) {
  MPI_Bcast(input.data(), 1, MPI_INT, root, MPI_COMM_WORLD);  // <- broadcast
}

void make_group() {
  MPI_Comm made = MPI_COMM_NULL;
  if (rank == 1) {
    MPI_Comm_dup(MPI_COMM_WORLD, &made);  // <- group
  } else {
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &made);
  }
}

void send_around() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int count = static_cast<int>(input.size());
  MPI_Send(input.data(), count, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);  // <- ring
}

void wait_for_requests() {
  if (rank == 0) return;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(input.data(), 1, MPI_INT, 3 - rank, 7, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);  // <- requests
}

void sleep_for_ever() {
  while (rank == 1) sleep(1000);  // <- sleep
}

void spin() {
  // clang-format off
  while (rank == 1 && !is_ready.load()) {}  // <- spin
  // clang-format on
}

void skip_on_error() {
  for (int step = 0; step < 5; ++step) {
    try {
      (void)input.at(rank == 1 && step == 3 ? input.size() : 0);  // <- swallowed
    } catch (const std::exception&) {
      continue;
    }
    reduce(1, MPI_INT, MPI_SUM);
  }
}

void straggle() {
  for (int step = 0; step < 25; ++step) {
    usleep(rank == 1 ? 100'000 : 1000);
    reduce(1, MPI_INT, MPI_SUM);
  }
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const std::map<std::string, void (*)()> ways{
      {"operation", [] { rank == 1 ? broadcast(0) : reduce(1, MPI_INT, MPI_SUM); }},
      {"type", [] { reduce(4, rank == 1 ? MPI_FLOAT : MPI_INT, MPI_SUM); }},
      {"size", [] { reduce(rank == 1 ? 8 : 4, MPI_INT, MPI_SUM); }},
      {"room", [] { gather(8); }},
      {"reduction", [] { reduce(4, MPI_INT, rank == 1 ? MPI_MAX : MPI_SUM); }},
      {"root", [] { broadcast(rank == 1 ? 1 : 0); }},
      {"group", make_group},
      {"swallowed", skip_on_error},
      {"ring", send_around},
      {"requests", wait_for_requests},
      {"sleep", sleep_for_ever},
      {"spin", spin},
      {"stop", [] { (void)(rank == 1 && std::raise(SIGSTOP)); }},
      {"slow", [] { sleep(rank == 1 ? 4 : 0); }},
      {"straggler", straggle}};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);  // <- first
  std::puts("started");
  std::fflush(stdout);
  ways.at(argv[1])();
  barrier();
  MPI_Finalize();
}
