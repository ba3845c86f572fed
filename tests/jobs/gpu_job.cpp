// An MPI program that uses NCCL and the CUDA runtime, for the simulated GPU. Its argument names a
// scenario. Rank 1 is the one at fault, and a marker at a line's end says what a report should
// name.
#include <cuda_runtime_api.h>
#include <mpi.h>
#include <nccl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "../doubles/gpu/machine.h"

// nvcc would generate the calls to it.
extern "C" void __cudaRegisterFunction(void**, const char*, char*, const char*, int, uint3*, uint3*,
                                       dim3*, dim3*, int*);
extern "C" void simulated_raise_xid(int device, int xid);

#define CHECK(call)                                                         \
  do {                                                                      \
    if (const auto status = (call)) {                                       \
      std::fprintf(stderr, "rank %d: %s failed with %d: %s\n", rank, #call, \
                   static_cast<int>(status), describe(status));             \
      std::exit(1);                                                         \
    }                                                                       \
  } while (false)

namespace {

constexpr size_t kCount = 256;
constexpr size_t kTooManyBytes = size_t{1} << 40;

int rank;
int ranks;
ncclComm_t comm;
cudaStream_t stream;
float* input;
float* output;

const char* describe(cudaError_t status) { return cudaGetErrorString(status); }
const char* describe(ncclResult_t status) { return ncclGetErrorString(status); }

void say(const char* what) {
  std::printf("rank %d: %s\n", rank, what);
  std::fflush(stdout);
}

[[noreturn]] void sleep_for_ever() {
  say("waiting");
  while (true) pause();  // <- asleep
}

// The simulator goes by a kernel's name, so these stand for the host stubs that nvcc would write.
const char scale_kernel[] = "_Z12scale_kernelPf";
const char shift_kernel[] = "_Z12shift_kernelPf";
const char slow_kernel[] = "_Z11slow_kernelPf";
const char illegal_kernel[] = "_Z14illegal_kernelPf";
void* arguments[] = {&input};

void register_kernels() {
  for (const char* name : {scale_kernel, shift_kernel, slow_kernel, illegal_kernel}) {
    __cudaRegisterFunction(nullptr, name, nullptr, name, -1, nullptr, nullptr, nullptr, nullptr,
                           nullptr);
  }
}

ncclUniqueId share_id() {
  ncclUniqueId id;
  if (rank == 0) CHECK(ncclGetUniqueId(&id));
  MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
  return id;
}

void join(const ncclUniqueId& id) {
  CHECK(ncclCommInitRank(&comm, ranks, id, rank));  // <- init
}

// Every rank has finished one collective before anything goes wrong.
void start() {
  join(share_id());
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, comm, stream));  // <- first
  CHECK(cudaStreamSynchronize(stream));
  MPI_Barrier(MPI_COMM_WORLD);
}

// NVML delivers no event from before a listener came, and these jobs fault within milliseconds.
// Without the plugin none comes.
void start_and_await_xid_listener() {
  start();
  const std::string mark = gpu::listener_file(1);
  for (int tries = 0; tries < 400 && access(mark.c_str(), F_OK) != 0; ++tries) usleep(5000);
}

void wait_for_stream() {
  say("waiting");
  CHECK(cudaStreamSynchronize(stream));  // <- wait
}

// What the ranks that are not at fault go on to do.
void reduce_and_wait() {
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, comm, stream));  // <- victim
  wait_for_stream();
}

ncclResult_t settle(ncclComm_t non_blocking, ncclResult_t state) {
  while (state == ncclInProgress) {
    usleep(1000);
    CHECK(ncclCommGetAsyncError(non_blocking, &state));
  }
  return state;
}

void use_each_collective() {
  float* at_root = rank == 0 ? input : nullptr;
  CHECK(ncclBcast(input, kCount, ncclFloat, 0, comm, stream));
  CHECK(ncclBroadcast(at_root, output, kCount, ncclFloat, 0, comm, stream));
  CHECK(ncclReduce(output, at_root, kCount, ncclFloat, ncclSum, 0, comm, stream));
  CHECK(ncclAllGather(input, output, kCount, ncclFloat, comm, stream));
  CHECK(ncclReduceScatter(input, output, kCount, ncclFloat, ncclSum, comm, stream));
  CHECK(ncclAllReduce(nullptr, nullptr, 0, ncclFloat, ncclSum, comm, stream));
  CHECK(ncclAllReduce(input, input, kCount, ncclFloat, ncclMax, comm, stream));
  CHECK(ncclGroupStart());
  CHECK(ncclSend(input, kCount, ncclFloat, (rank + 1) % ranks, comm, stream));
  CHECK(ncclRecv(output, kCount, ncclFloat, (rank + ranks - 1) % ranks, comm, stream));
  CHECK(ncclGroupEnd());
  CHECK(cudaStreamSynchronize(stream));
}

void use_non_blocking_communicator() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t second = nullptr;
  ncclResult_t state = ncclCommInitRankConfig(&second, ranks, share_id(), rank, &config);
  CHECK(settle(second, state));
  CHECK(ncclGroupStart());
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, second, stream));
  state = ncclGroupEnd();
  CHECK(settle(second, state));
  CHECK(cudaStreamSynchronize(stream));
  CHECK(ncclCommDestroy(second));
}

void handle_errors() {
  CHECK(cudaLaunchKernel(slow_kernel, 1, 32, arguments, 0, stream));
  while (cudaStreamQuery(stream) == cudaErrorNotReady) usleep(1000);
  void* scratch = nullptr;
  if (cudaMalloc(&scratch, kTooManyBytes) == cudaErrorMemoryAllocation) {
    if (cudaGetLastError() != cudaErrorMemoryAllocation) std::abort();
    CHECK(cudaMalloc(&scratch, kCount));
  }
  CHECK(cudaFree(scratch));
}

void healthy() {
  start();
  use_each_collective();
  use_non_blocking_communicator();
  handle_errors();
}

void skipped() {
  start();
  if (rank == 1) sleep_for_ever();
  reduce_and_wait();
}

void count_mismatch() {
  start();
  const size_t count = rank == 1 ? kCount / 2 : kCount;
  CHECK(ncclAllReduce(input, output, count, ncclFloat, ncclSum, comm, stream));  // <- mismatch
  wait_for_stream();
}

void straggler() {
  start();
  for (int step = 0; step < 150; ++step) {
    if (rank == 1) usleep(50'000);
    CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, comm, stream));  // <- straggler
    CHECK(cudaStreamSynchronize(stream));
  }
}

void null_buffer() {
  start_and_await_xid_listener();
  const float* from = rank == 1 ? nullptr : input;
  CHECK(ncclAllReduce(from, output, kCount, ncclFloat, ncclSum, comm, stream));  // <- null_buffer
  wait_for_stream();
}

void sticky() {
  start_and_await_xid_listener();
  if (rank == 1) {
    CHECK(cudaLaunchKernel(scale_kernel, 1, 32, arguments, 0, stream));    // <- good_launch
    CHECK(cudaLaunchKernel(shift_kernel, 1, 32, arguments, 0, stream));    // <- good_launch
    CHECK(cudaLaunchKernel(illegal_kernel, 1, 32, arguments, 0, stream));  // <- bad_launch
    CHECK(cudaStreamSynchronize(stream));                                  // <- sticky
  }
  reduce_and_wait();
}

void xid() {
  start_and_await_xid_listener();
  if (rank == 1) {
    CHECK(cudaLaunchKernel(scale_kernel, 1, 32, arguments, 0, stream));  // <- xid_launch
    CHECK(cudaLaunchKernel(shift_kernel, 1, 32, arguments, 0, stream));  // <- xid_launch
    simulated_raise_xid(rank, 79);
    CHECK(cudaStreamSynchronize(stream));  // <- xid
  }
  reduce_and_wait();
}

// The survivors watch the communicator while they wait, as NCCL's guide advises.
void dead_peer() {
  start();
  if (rank == 1) {
    usleep(300'000);  // Until its peers are in the collective.
    std::raise(SIGKILL);
  }
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, comm, stream));  // <- dead_peer
  say("waiting");
  while (cudaStreamQuery(stream) == cudaErrorNotReady) {
    ncclResult_t state = ncclSuccess;
    CHECK(ncclCommGetAsyncError(comm, &state));  // <- async_error
    CHECK(state);
    usleep(1000);
  }
}

void absent_in_init() {
  const ncclUniqueId id = share_id();
  if (rank == 1) sleep_for_ever();
  say("waiting");
  join(id);
}

void bad_root() {
  start();
  const int root = rank == 1 ? 99 : 0;
  CHECK(ncclBroadcast(input, output, kCount, ncclFloat, root, comm, stream));  // <- bad_root
  wait_for_stream();
}

void out_of_memory() {
  start();
  void* scratch = nullptr;
  CHECK(cudaMalloc(&scratch, rank == 1 ? kTooManyBytes : kCount));  // <- out_of_memory
  reduce_and_wait();
}

// A collective is pending all through the capture, so a tool that polls it can spoil the capture.
void graph() {
  start();
  cudaStream_t capturing = nullptr;
  CHECK(cudaStreamCreateWithFlags(&capturing, cudaStreamNonBlocking));
  CHECK(cudaLaunchKernel(slow_kernel, 1, 32, arguments, 0, stream));
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, comm, stream));  // <- pending

  cudaGraph_t captured = nullptr;
  CHECK(cudaStreamBeginCapture(capturing, cudaStreamCaptureModeGlobal));
  CHECK(cudaLaunchKernel(scale_kernel, 1, 32, arguments, 0, capturing));
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, comm, capturing));  // <- captured
  usleep(50'000);
  CHECK(cudaStreamEndCapture(capturing, &captured));
  CHECK(cudaStreamSynchronize(stream));

  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiateWithFlags(&executable, captured, 0));
  for (int replay = 0; replay < 3; ++replay) CHECK(cudaGraphLaunch(executable, capturing));
  CHECK(cudaStreamSynchronize(capturing));
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaGraphDestroy(captured));
  CHECK(cudaStreamDestroy(capturing));
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios = {{"healthy", healthy},
                                                       {"skipped", skipped},
                                                       {"count_mismatch", count_mismatch},
                                                       {"straggler", straggler},
                                                       {"null_buffer", null_buffer},
                                                       {"sticky", sticky},
                                                       {"xid", xid},
                                                       {"dead_peer", dead_peer},
                                                       {"absent_in_init", absent_in_init},
                                                       {"bad_root", bad_root},
                                                       {"out_of_memory", out_of_memory},
                                                       {"graph", graph}};
  const auto scenario = scenarios.find(argc == 2 ? argv[1] : "");
  if (scenario == scenarios.end()) {
    std::fprintf(stderr, "usage: gpu_job SCENARIO\n");
    return 2;
  }

  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  register_kernels();
  CHECK(cudaSetDevice(rank));
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaMalloc(reinterpret_cast<void**>(&input), ranks * kCount * sizeof(float)));
  CHECK(cudaMalloc(reinterpret_cast<void**>(&output), ranks * kCount * sizeof(float)));

  scenario->second();

  CHECK(ncclCommDestroy(comm));
  CHECK(cudaFree(input));
  CHECK(cudaFree(output));
  CHECK(cudaStreamDestroy(stream));
  CHECK(cudaGetLastError());
  say("done");
  MPI_Finalize();
}
