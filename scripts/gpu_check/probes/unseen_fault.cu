// Fault on rank 1 ahead of a collective, and never ask CUDA: only an event query can find out.
// The argument is `assert` or `address`.
#include <cassert>

#include "driver.cuh"
#include "job_setup.cuh"

// The delay lets the collective and its event get onto the stream first.
__global__ void store_late(float* target, bool is_valid) {
  constexpr long long kCycles = 500'000'000;
  for (const long long begin = clock64(); clock64() - begin < kCycles;) continue;
  assert(is_valid);
  *target = 1;
}

void print_driver_log(void* main_thread, int /*level*/, char* message, size_t length) {
  const bool is_main = *static_cast<std::thread::id*>(main_thread) == std::this_thread::get_id();
  std::fprintf(stderr, "driver log on %s thread: %.*s\n", is_main ? "the main" : "another",
               static_cast<int>(length), message);
}

void listen_to_driver() {
  using Register = int(decltype(print_driver_log)*, void*, void**);
  static std::thread::id main_thread = std::this_thread::get_id();
  void* handle = nullptr;
  auto* subscribe = driver_function<Register>("cuLogsRegisterCallback");
  if (subscribe == nullptr || subscribe(print_driver_log, &main_thread, &handle) != 0)
    std::fprintf(stderr, "driver log unavailable\n");
}

int main(int argc, char** argv) {
  const Job job = start(&argc, &argv);
  const bool asserts = argc > 1 && std::string(argv[1]) == "assert";
  float* values = device_zeros(1);
  CHECK(ncclAllReduce(values, values, 1, ncclFloat, ncclSum, job.comm, job.stream));
  wait_for_stream(job);

  if (job.rank == 1) {
    listen_to_driver();
    store_late<<<1, 1, 0, job.stream>>>(asserts ? values : nullptr, !asserts);  // <- launch
  }
  CHECK(ncclAllReduce(values, values, 1, ncclFloat, ncclSum, job.comm, job.stream));  // <- cause
  if (job.rank == 1) {
    std::this_thread::sleep_for(std::chrono::seconds(4));
    std::exit(1);
  }
  wait_for_stream(job);
  finish(job);
}
