// A healthy MPI job that aborts if memory is unmapped with AddressSanitizer's red zones still in
// it. They would stay, and seem to belong to whatever is mapped there next. Link it with -rdynamic.
#include <dlfcn.h>
#include <mpi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

namespace {
void* (*first_poisoned_byte)(void*, size_t) = nullptr;
}

extern "C" int munmap(void* memory, size_t size) noexcept {
  if (first_poisoned_byte != nullptr && first_poisoned_byte(memory, size) != nullptr) std::abort();
  return static_cast<int>(syscall(SYS_munmap, memory, size));
}

int main(int argc, char** argv) {
  first_poisoned_byte = reinterpret_cast<decltype(first_poisoned_byte)>(
      dlsym(RTLD_DEFAULT, "__asan_region_is_poisoned"));
  MPI_Init(&argc, &argv);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}
