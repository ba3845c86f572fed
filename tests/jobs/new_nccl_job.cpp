// A job for 4 ranks that uses the calls of current NCCL, on its test double and the simulated GPU.
// Usage: new_nccl_job SCENARIO
#include <cuda_runtime_api.h>
#include <mpi.h>
#include <nccl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string_view>

#include "../doubles/nccl/nccl_hooks.h"

#define CHECK(call)                                                                       \
  do {                                                                                    \
    if (const int failure = (call)) {                                                     \
      std::fprintf(stderr, "rank %d: line %d failed with %d\n", rank, __LINE__, failure); \
      std::exit(1);                                                                       \
    }                                                                                     \
  } while (false)

#define EXPECT(condition) CHECK(!(condition))

namespace {

constexpr int kRanks = 4;
constexpr size_t kCount = 16;
constexpr int kRoot = 2;

int rank = 0;
int device = 0;
int devices = 0;
cudaStream_t stream = nullptr;
void* input = nullptr;
void* output = nullptr;
ncclComm_t world = nullptr;

void share(ncclUniqueId& id, int from = 0) {
  MPI_Bcast(&id, sizeof id, MPI_BYTE, from, MPI_COMM_WORLD);
}

ncclUniqueId new_id(int maker = 0) {
  ncclUniqueId id{};
  if (rank == maker) CHECK(ncclGetUniqueId(&id));
  share(id, maker);
  return id;
}

void* at_root(void* buffer) { return rank == kRoot ? buffer : nullptr; }

// Waits until the last call on a non-blocking communicator is done.
ncclResult_t settle(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress) {
    usleep(2000);
    CHECK(ncclCommGetAsyncError(comm, &state));
  }
  return state;
}

void expect_member(ncclComm_t comm, int expected_rank, int expected_size) {
  int value = -1;
  CHECK(ncclCommUserRank(comm, &value));
  EXPECT(value == expected_rank);
  CHECK(ncclCommCount(comm, &value));
  EXPECT(value == expected_size);
  CHECK(ncclCommCuDevice(comm, &value));
  EXPECT(value == device);
}

// The count tells the communicators apart in a report.
void use(ncclComm_t comm, size_t count) {
  CHECK(ncclAllReduce(input, output, count, ncclFloat, ncclSum, comm, stream));
  CHECK(cudaStreamSynchronize(stream));
}

void pass_around_ring() {
  CHECK(ncclGroupStart());
  CHECK(ncclSend(input, kCount, ncclFloat, (rank + 1) % kRanks, world, stream));   // <- send
  CHECK(ncclRecv(output, kCount, ncclFloat, (rank + 3) % kRanks, world, stream));  // <- recv
  CHECK(ncclGroupEnd());
}

void collectives() {
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, world, stream));
  CHECK(ncclBroadcast(at_root(input), output, kCount, ncclFloat, kRoot, world, stream));
  CHECK(ncclBcast(output, kCount, ncclFloat, kRoot, world, stream));
  CHECK(ncclReduce(input, at_root(output), kCount, ncclFloat, ncclMax, kRoot, world, stream));
  CHECK(ncclAllGather(input, output, kCount, ncclFloat, world, stream));
  CHECK(ncclReduceScatter(input, output, kCount, ncclFloat, ncclSum, world, stream));
  CHECK(ncclAlltoAll(input, output, kCount, ncclFloat, world, stream));
  CHECK(ncclGather(input, at_root(output), kCount, ncclFloat, kRoot, world, stream));
  CHECK(ncclScatter(at_root(input), output, kCount, ncclFloat, kRoot, world, stream));
}

void configured_collectives() {
  const ncclCollConfig_t initial = NCCL_COLLCONFIG_INITIALIZER;
  const ncclCollConfig_t* config = &initial;
  CHECK(ncclAllReduceConfig(input, output, kCount, ncclInt, ncclSum, world, stream, config));
  CHECK(ncclBroadcastConfig(at_root(input), output, kCount, ncclInt, kRoot, world, stream, config));
  CHECK(ncclReduceConfig(input, at_root(output), kCount, ncclInt, ncclMax, kRoot, world, stream,
                         config));
  CHECK(ncclAllGatherConfig(input, output, kCount, ncclInt, world, stream, config));
  CHECK(ncclReduceScatterConfig(input, output, kCount, ncclInt, ncclSum, world, stream, config));
  CHECK(ncclAlltoAllConfig(input, output, kCount, ncclInt, world, stream, config));
  CHECK(ncclGatherConfig(input, at_root(output), kCount, ncclInt, kRoot, world, stream, config));
  CHECK(ncclScatterConfig(at_root(input), output, kCount, ncclInt, kRoot, world, stream, nullptr));
}

void calls_that_launch_nothing() {
  CHECK(ncclAllReduce(nullptr, nullptr, 0, ncclFloat, ncclSum, world, stream));
  ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
  CHECK(ncclGroupStart());
  CHECK(ncclAllReduce(input, output, 1, ncclFloat, ncclSum, world, stream));
  CHECK(ncclGroupSimulateEnd(&info));
  EXPECT(info.estimatedTime > 0);
}

void splits() {
  ncclComm_t half = nullptr;
  CHECK(ncclCommSplit(world, rank % 2, -rank, &half, nullptr));
  expect_member(half, 1 - rank / 2, 2);
  use(half, 2);
  CHECK(ncclCommDestroy(half));

  ncclComm_t most = nullptr;
  CHECK(ncclCommSplit(world, rank == 0 ? NCCL_SPLIT_NOCOLOR : 7, 0, &most, nullptr));
  EXPECT((most == nullptr) == (rank == 0));
  if (most != nullptr) {
    expect_member(most, rank - 1, 3);
    use(most, 3);
  }
  CHECK(ncclCommDestroy(most));
}

// Rank 1 is left out, and comes back as the last rank.
void shrink_and_grow() {
  int excluded = 1;
  const int new_rank = rank == excluded ? 3 : rank - (rank > excluded ? 1 : 0);
  ncclComm_t shrunk = nullptr;
  if (rank != excluded) {
    CHECK(ncclCommShrink(world, &excluded, 1, &shrunk, nullptr, NCCL_SHRINK_DEFAULT));
    expect_member(shrunk, new_rank, 3);
    use(shrunk, 4);
  }

  ncclUniqueId id{};
  if (rank == 0) CHECK(ncclCommGetUniqueId(shrunk, &id));
  share(id);
  ncclComm_t grown = nullptr;
  const ncclUniqueId* known = rank == 0 || rank == excluded ? &id : nullptr;
  CHECK(ncclCommGrow(shrunk, kRanks, known, rank == excluded ? new_rank : -1, &grown, nullptr));
  expect_member(grown, new_rank, kRanks);
  use(grown, 5);
  CHECK(ncclCommDestroy(grown));
  CHECK(ncclCommDestroy(shrunk));
}

void scalable() {
  ncclUniqueId ids[] = {new_id(0), new_id(2)};
  ncclComm_t comm = nullptr;
  CHECK(ncclCommInitRankScalable(&comm, kRanks, rank, 2, ids, nullptr));
  use(comm, 6);
  CHECK(ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT));
  CHECK(ncclCommAbort(comm));
}

void non_blocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  config.commName = "non-blocking";
  ncclComm_t comm = nullptr;
  // A call reports the state at its return, which on a busy machine may be the final one.
  const auto accepted = [](ncclResult_t result) {
    return result == ncclInProgress ? ncclSuccess : result;
  };
  CHECK(accepted(ncclCommInitRankConfig(&comm, kRanks, new_id(), rank, &config)));
  CHECK(settle(comm));

  CHECK(ncclGroupStart());
  CHECK(ncclAllReduce(input, output, 7, ncclFloat, ncclSum, comm, stream));
  EXPECT(ncclGroupEnd() == ncclInProgress);
  CHECK(settle(comm));

  ncclComm_t pair = nullptr;
  CHECK(accepted(ncclCommSplit(comm, rank / 2, rank, &pair, nullptr)));
  CHECK(settle(comm));
  expect_member(pair, rank % 2, 2);
  CHECK(accepted(ncclAllReduce(input, output, 8, ncclFloat, ncclSum, pair, stream)));
  CHECK(settle(pair));
  CHECK(cudaStreamSynchronize(stream));

  for (ncclComm_t each : {pair, comm}) {
    CHECK(accepted(ncclCommFinalize(each)));
    CHECK(settle(each));
    CHECK(ncclCommDestroy(each));
  }
}

// Each process has two ranks of its own, on two devices.
void two_devices() {
  EXPECT(devices >= 2);
  const int list[] = {device, (device + 1) % devices};
  ncclComm_t comms[2];
  CHECK(ncclCommInitAll(comms, 2, list));
  cudaStream_t streams[2];
  void* buffers[2];
  for (int i = 0; i < 2; ++i) {
    CHECK(cudaSetDevice(list[i]));
    CHECK(cudaStreamCreate(&streams[i]));
    CHECK(cudaMalloc(&buffers[i], kCount * sizeof(float)));
  }
  CHECK(cudaSetDevice(device));
  CHECK(ncclGroupStart());
  for (int i = 0; i < 2; ++i) {
    CHECK(ncclAllReduce(buffers[i], buffers[i], 9, ncclFloat, ncclSum, comms[i], streams[i]));
  }
  CHECK(ncclGroupEnd());
  for (int i = 0; i < 2; ++i) {
    CHECK(cudaStreamSynchronize(streams[i]));
    CHECK(ncclCommDestroy(comms[i]));
  }
}

void all() {
  int version = 0;
  CHECK(ncclGetVersion(&version));
  EXPECT(version == NCCL_VERSION_CODE);
  expect_member(world, rank, kRanks);
  collectives();
  configured_collectives();
  pass_around_ring();
  calls_that_launch_nothing();
  splits();
  shrink_and_grow();
  scalable();
  non_blocking();
  two_devices();
}

void plain() {
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, world, stream));  // <- all_reduce
  CHECK(ncclBroadcast(input, output, kCount, ncclFloat, kRoot, world, stream));    // <- broadcast
  pass_around_ring();
  CHECK(ncclAlltoAll(input, output, kCount, ncclFloat, world, stream));        // <- all_to_all
  CHECK(ncclAllReduce(input, output, 8, ncclDouble, ncclMax, world, stream));  // <- last
}

void graph() {
  cudaGraph_t captured = nullptr;
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, world, stream));  // <- captured
  CHECK(cudaStreamEndCapture(stream, &captured));
  CHECK(cudaGraphInstantiate(&executable, captured, 0));
  for (int replay = 0; replay < 3; ++replay)
    CHECK(cudaGraphLaunch(executable, stream));  // <- replay
}

void async_error() {
  use(world, kCount);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) nccl_double_stall_until_abort(world);
  CHECK(ncclAllReduce(input, output, kCount, ncclFloat, ncclSum, world, stream));  // <- pending
  if (rank != 1) return;

  nccl_double_set_async_error(world, ncclRemoteError);
  ncclResult_t error = ncclSuccess;
  CHECK(ncclCommGetAsyncError(world, &error));  // <- poll
  std::fprintf(stderr, "rank 1: %s: %s\n", ncclGetErrorString(error), ncclGetLastError(world));
  CHECK(ncclCommAbort(world));  // <- abort
  std::exit(1);
}

// NCCL accepts the call, and the root's kernel faults.
void null_gather() {
  CHECK(ncclGather(input, nullptr, kCount, ncclFloat, kRoot, world, stream));  // <- null_gather
}

// Rank 1's call is rejected, and the end of its group says so again.
void bad_root() {
  const int root = rank == 1 ? 99 : kRoot;
  CHECK(ncclGroupStart());
  ncclBroadcast(input, output, kCount, ncclFloat, root, world, stream);  // <- bad_root
  CHECK(ncclGroupEnd());                                                 // <- group_end
}

// These block until every member has called them. Giving a window back is each rank's own affair.
void configure() {
  ncclWindow_t window = nullptr;
  CHECK(ncclCommWindowRegister(world, input, kCount, &window, 0));
  if (rank != 2) CHECK(ncclCommWindowDeregister(world, window));
  CHECK(ncclCommSuspend(world, NCCL_SUSPEND_MEM));
  CHECK(ncclCommResume(world));
  use(world, kCount);
  if (rank == 2) CHECK(ncclCommWindowDeregister(world, window));
}

void late_for_window() {
  if (rank == 1) sleep(3600);  // <- late_for_window
  configure();
}

struct Scenario {
  std::string_view name;
  void (*run)();
};

constexpr Scenario kScenarios[] = {{"all", all},
                                   {"plain", plain},
                                   {"graph", graph},
                                   {"async_error", async_error},
                                   {"null_gather", null_gather},
                                   {"bad_root", bad_root},
                                   {"configure", configure},
                                   {"late_for_window", late_for_window}};

void run(const Scenario& scenario) {
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  CHECK(cudaGetDeviceCount(&devices));
  device = rank % devices;
  CHECK(cudaSetDevice(device));
  CHECK(cudaStreamCreate(&stream));
  CHECK(cudaMalloc(&input, kRanks * kCount * sizeof(float)));
  CHECK(cudaMalloc(&output, kRanks * kCount * sizeof(float)));
  CHECK(ncclCommInitRank(&world, kRanks, new_id(), rank));  // <- init

  scenario.run();

  CHECK(cudaStreamSynchronize(stream));
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(ncclCommFinalize(world));
  CHECK(ncclCommDestroy(world));
}

}  // namespace

int main(int argc, char** argv) {
  for (const Scenario& scenario : kScenarios) {
    if (argc != 2 || scenario.name != argv[1]) continue;
    MPI_Init(&argc, &argv);
    run(scenario);
    MPI_Finalize();
    return 0;
  }
  std::fputs("usage: new_nccl_job SCENARIO\n", stderr);
  return 2;
}
