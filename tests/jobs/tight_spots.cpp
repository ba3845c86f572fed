// Legal programs that leave a plugin no room: no heap, little stack, no address space.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <mutex>
#include <thread>

#include "named_cases.h"

namespace {

rlimit limit_address_space(rlim_t more) {
  rlimit usual{};
  getrlimit(RLIMIT_AS, &usual);
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlimit tight{pages * getpagesize() + more, usual.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  return usual;
}

void main_leaves_last() {
  start_mpi();
  MPI_Finalize();
  std::puts("done");
  pthread_exit(nullptr);
}

void main_leaves_first() {
  std::thread([] {
    usleep(100'000);
    start_mpi();
    std::printf("sum %d\n", sum_of_all());
    MPI_Finalize();
  }).detach();
  pthread_exit(nullptr);
}

void no_heap() {
  start_mpi();
  // The thread has never thrown before.
  std::thread([] {
    struct Block {
      Block* next;
    }* blocks = nullptr;
    const rlimit usual = limit_address_space(1 << 20);
    try {
      for (;;) blocks = new Block{blocks};
    } catch (const std::bad_alloc&) {
      setrlimit(RLIMIT_AS, &usual);
    }
    std::puts(blocks == nullptr ? "no block" : "the heap is full");
  }).join();
}

void small_threads() {
  constexpr size_t kStack = 64 << 10;
  static std::array<pthread_t, 2000> threads;
  static std::mutex gate;
  start_mpi();
  limit_address_space(threads.size() * kStack / 4 * 5);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, kStack);
  const auto pass_gate = [](void* nothing) {
    const std::scoped_lock lock(gate);
    return nothing;
  };
  size_t started = 0;
  gate.lock();
  while (started < threads.size() &&
         pthread_create(&threads[started], &small, pass_gate, nullptr) == 0)
    ++started;
  gate.unlock();
  for (size_t index = 0; index < started; ++index) pthread_join(threads[index], nullptr);
  std::printf("%zu threads\n", started);
}

void reloaded_libraries() {
  start_mpi();
  for (const char* name : {"./large.so", "./small.so", "./large.so"}) {
    void* library = dlopen(name, RTLD_NOW);
    std::printf("%d\n", reinterpret_cast<int (*)()>(dlsym(library, "kernel"))());
    dlclose(library);
  }
}

void waits_for_all_children() {
  if (getpid() != 1) prctl(PR_SET_CHILD_SUBREAPER, 1);
  start_mpi();
  MPI_Finalize();
  if (fork() == 0) _exit(0);
  int children = 0;
  while (wait(nullptr) > 0) ++children;
  int adopts = 0;
  prctl(PR_GET_CHILD_SUBREAPER, &adopts);
  std::printf("%d child, adopts %d\n", children, adopts);
}

// The bytes that the task has used of a stack of its own.
size_t run_on_fiber(void (*task)(), size_t size = 64 << 10) {
  constexpr size_t kGuard = 1 << 20;
  constexpr char kPaint = 0x5a;
  auto* memory = static_cast<char*>(
      mmap(nullptr, kGuard + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  char* stack = memory + kGuard;
  mprotect(stack, size, PROT_READ | PROT_WRITE);
  std::memset(stack, kPaint, size);
  ucontext_t scheduler;
  ucontext_t fiber;
  getcontext(&fiber);
  fiber.uc_stack = {stack, 0, size};
  fiber.uc_link = &scheduler;
  makecontext(&fiber, task, 0);
  swapcontext(&scheduler, &fiber);
  return stack + size - std::find_if(stack, stack + size, [](char byte) { return byte != kPaint; });
}

void throw_and_catch() {
  try {
    throw 1;
  } catch (int) {
  }
}

void collective() { sum_of_all(1, MPI_COMM_SELF); }

void message() {
  int value = 0;
  MPI_Request request = post_receive_from(rank, value);
  send_to(rank);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

void communicator() {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_SELF, 0, 0, &copy);
  MPI_Comm_free(&copy);
}

void look_up() { (void)dlsym(RTLD_DEFAULT, "ncclAllReduce"); }

void signal_itself() {
  signal(SIGTERM, [](int /*number*/) {});
  kill(getpid(), SIGTERM);
}

// Each hook meets its first call here, which is its most costly.
void stack_use() {
  start_mpi();
  for (const auto& [name, task] : Cases{CASE(throw_and_catch), CASE(collective), CASE(message),
                                        CASE(communicator), CASE(look_up), CASE(signal_itself)})
    std::printf("%s %zu\n", name.c_str(), run_on_fiber(task));
}

// MPICH goes on after each of these errors, and Open MPI ends at the first.
void handler_set_late() {
  start_mpi();
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  for (MPI_Comm other : {copy, MPI_COMM_SELF})
    std::printf("refused %d\n", MPI_Bcast(&rank, -1, MPI_INT, 0, other) != MPI_SUCCESS ? 1 : 0);
}

void leaves_from_a_fiber() {
  start_mpi();
  MPI_Finalize();
  run_on_fiber([] { _exit(3); }, 4 << 10);
}

}  // namespace

int main(int /*count*/, char** words) {
  return run_case({CASE(main_leaves_last), CASE(main_leaves_first), CASE(no_heap),
                   CASE(small_threads), CASE(reloaded_libraries), CASE(waits_for_all_children),
                   CASE(stack_use), CASE(handler_set_late), CASE(leaves_from_a_fiber)},
                  words[1]);
}
