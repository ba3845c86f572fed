// All-reduces of several sizes, for idle_all_reduce.cpp. Values are checked only in a group of two
// or more, so there is a second rank, which sleeps.
#include <mpi.h>
#include <unistd.h>

#include <cstring>
#include <vector>

#include "rounds.h"

namespace {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
constexpr size_t kLargest = 32 * kMiB;

MPI_Comm pair;
std::vector<float> input;
std::vector<float> output;

template <size_t Bytes>
void all_reduce() {
  MPI_Allreduce(input.data(), output.data(), Bytes / sizeof(float), MPI_FLOAT, MPI_SUM, pair);
}

template <size_t Bytes>
void copy() {
  std::memcpy(output.data(), input.data(), Bytes);
  asm volatile("" : : : "memory");
}

void sleep_until_barrier() {
  MPI_Request barrier;
  MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
  for (int is_done = 0; is_done == 0; usleep(50'000))
    MPI_Test(&barrier, &is_done, MPI_STATUS_IGNORE);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_dup(MPI_COMM_WORLD, &pair);
  int rank = 0;
  MPI_Comm_rank(pair, &rank);
  if (rank == 0) {
    input.assign(kLargest / sizeof(float), 1);
    output.assign(kLargest / sizeof(float), 2);
    bench::serve_rounds({{"reduce_8_B", all_reduce<8>},
                         {"reduce_2_KiB", all_reduce<2 * kKiB>},
                         {"reduce_256_KiB", all_reduce<256 * kKiB>},
                         {"reduce_32_MiB", all_reduce<kLargest>},
                         {"copy_256_KiB", copy<256 * kKiB>},
                         {"copy_32_MiB", copy<kLargest>}});
  }
  sleep_until_barrier();
  MPI_Finalize();
}
