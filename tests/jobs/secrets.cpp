// Rank 1 has the file "secret" on its stack, on the heap, in a register and in its messages.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "named_cases.h"

namespace {

int* volatile nowhere = nullptr;

void with_secret(void (*event)(uint64_t word)) {
  start_mpi();
  std::array<char, 4096> on_stack{};
  if (read(open("secret", O_RDONLY), on_stack.data(), on_stack.size()) <= 0) std::abort();
  std::vector<char> on_heap(on_stack.begin(), on_stack.end());
  MPI_Bcast(on_heap.data(), static_cast<int>(on_heap.size()), MPI_CHAR, 1, MPI_COMM_WORLD);
  uint64_t word = 0;
  std::memcpy(&word, on_stack.data(), sizeof word);
  if (rank == 1) event(word);
  sum_of_all(on_stack[0]);
}

void crashes() {
  with_secret([](uint64_t word) { *nowhere = static_cast<int>(word); });  // <- crashes
}

void throws() {
  with_secret([](uint64_t /*word*/) { throw std::runtime_error("refused"); });  // <- throws
}

void is_stuck() {
  with_secret([](uint64_t /*word*/) { _exit(sleep(100)); });  // <- is_stuck
}

}  // namespace

int main(int /*count*/, char** words) {
  return run_case({CASE(crashes), CASE(throws), CASE(is_stuck)}, words[1]);
}
