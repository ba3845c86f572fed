// Looks for runtimes that it was not linked with. It is built as a program and as a library, which
// the program opens if it is given one.
#include <dlfcn.h>

#include <cstdio>

#define RUNTIME_FUNCTIONS(use) \
  use(MPI_Init) use(PMPI_Barrier) use(MPI_Send_c) use(ncclAllReduce) use(cudaMalloc) use(initModule)

#define DECLARE(name) extern "C" [[gnu::weak]] void name();
RUNTIME_FUNCTIONS(DECLARE)

namespace {

void (*const volatile kInData)() = MPI_Init;

void show(const char* name, bool is_bound) {
  const bool by_default = dlsym(RTLD_DEFAULT, name) != nullptr;
  const bool has_error = dlerror() != nullptr;
  std::printf("%s: weak %d, default %d, error %d, program %d\n", name, is_bound, by_default,
              has_error, dlsym(dlopen(nullptr, RTLD_NOW), name) != nullptr);
#ifndef IS_LIBRARY
  std::printf("%s: next %d\n", name, dlsym(RTLD_NEXT, name) != nullptr);
#endif
}

[[gnu::constructor]] void probe() {
#define SHOW(name) show(#name, name != nullptr);
  RUNTIME_FUNCTIONS(SHOW)
  std::printf("in data %d\n", kInData != nullptr);
}

}  // namespace

#ifndef IS_LIBRARY
int main(int count, char** words) {
  for (int index = 1; index < count; ++index) {
    if (dlopen(words[index], RTLD_NOW) == nullptr) return 1;
  }
}
#endif
