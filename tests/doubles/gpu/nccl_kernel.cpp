// Test double of libcuda: what stands in for NCCL 2.14.3's kernels. No data moves. The ranks of a
// communicator meet in a shared file, and a kernel ends once its peers have launched their part.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "core.h"
#include "nccl_layout.h"

namespace gpu {
namespace {

constexpr int kMostRanks = 32;

struct Signature {
  nccl::Function function;
  uint32_t root;
  size_t count;
  bool operator==(const Signature&) const = default;
};

// What one rank tells the others.
struct Seat {
  std::atomic<uint64_t> collectives;
  // Two are enough, since no rank gets more than one collective ahead.
  Signature signatures[2];
  std::atomic<uint64_t> bytes_sent[kMostRanks];
  std::atomic<uint64_t> bytes_received[kMostRanks];
};

struct Transfer {
  int peer;
  bool sends;
  uint64_t bytes;
};

// A copy of a launch's work, because a graph may replay it after NCCL has reused the original.
struct Launch {
  nccl::DeviceComm comm;
  Seat* seats;
  std::vector<Signature> collectives;
  std::vector<Transfer> transfers;
  bool null_buffer = false;
};

Seat* map_seats(const std::string& name) {
  constexpr size_t kSize = kMostRanks * sizeof(Seat);
  const int file = open(shared_file(name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0 || ftruncate(file, kSize) != 0) die("NCCL needs a folder in SIMULATED_GPU_DIR");
  void* seats = mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (seats == MAP_FAILED) die("cannot map the file of a communicator");
  close(file);
  return static_cast<Seat*>(seats);
}

// The device's structure has no id. But the launch's first argument points into the host's, which
// lists every member's process and address, the same on all ranks.
std::string communicator_name(const void* argument, const nccl::DeviceComm& comm) {
  const char* host = static_cast<const char*>(argument) - nccl::kDeviceCommOffset;
  const auto* peers = *reinterpret_cast<const nccl::Peer* const*>(host + nccl::kPeersOffset);
  if (comm.ranks > kMostRanks) die("a communicator has too many ranks");
  if (!peers || peers[comm.rank].comm != host) die("only NCCL 2.14.3's kernels are simulated");
  std::string members;
  for (int rank = 0; rank < comm.ranks; ++rank) {
    members += std::to_string(peers[rank].process_hash) + ':' +
               std::to_string(reinterpret_cast<uintptr_t>(peers[rank].comm)) + ' ';
  }
  return "comm-" + std::to_string(std::hash<std::string>{}(members));
}

Seat* find_seats(const void* argument, const nccl::DeviceComm& comm) {
  static auto& by_allocation = *new std::map<uint64_t, Seat*>;
  // A later communicator may get the addresses of a destroyed one.
  static auto& uses = *new std::map<std::pair<std::string, int>, int>;
  Seat*& seats = by_allocation[allocation_id(*static_cast<const void* const*>(argument))];
  if (!seats) {
    const std::string name = communicator_name(argument, comm);
    seats = map_seats(name + '-' + std::to_string(uses[{name, comm.rank}]++));
  }
  return seats;
}

void read_collectives(const nccl::Work& work, Launch& launch) {
  const nccl::Function function = work.function();
  for (const nccl::Collective& part : work.collectives) {
    if (!part.used() || part.share != 0 || part.count == 0) continue;
    const bool is_root = static_cast<int>(part.root) == launch.comm.rank;
    const bool sends = function != nccl::Function::broadcast || is_root;
    const bool receives = function != nccl::Function::reduce || is_root;
    launch.null_buffer |= (sends && !part.send) || (receives && !part.receive);
    launch.collectives.push_back({function, part.root, part.count});
  }
}

void read_transfers(const nccl::Work& work, Launch& launch) {
  for (const nccl::Transfer& part : work.transfers) {
    const uint64_t bytes = uint64_t{part.bytes_high} << 32 | part.bytes_low;
    if (part.direction == nccl::Direction::unused || bytes == 0) continue;
    launch.null_buffer |= part.buffer_high == 0 && part.buffer_low == 0;
    launch.transfers.push_back({part.peer, part.direction == nccl::Direction::send, bytes});
  }
}

Launch read_launch(void** arguments) {
  const auto& comm = *on_host(*static_cast<const nccl::DeviceComm**>(arguments[0]));
  const auto channels = *static_cast<const uint64_t*>(arguments[1]);
  const auto* works = on_host(*static_cast<const nccl::Work**>(arguments[2]));
  Launch launch{comm, find_seats(arguments[0], comm)};
  int block = 0;
  for (int channel = 0; channel < 64; ++channel) {
    if (!(channels >> channel & 1)) continue;
    const nccl::Work* work = &works[block++];
    for (;; work = &works[work->next]) {
      if (work->type == nccl::WorkType::collectives) read_collectives(*work, launch);
      if (work->type == nccl::WorkType::transfers) read_transfers(*work, launch);
      if (work->last()) break;
    }
    // Without this, NCCL stalls when its queue of works is full.
    *on_host(comm.channels)[channel].acknowledged = work->next;
  }
  return launch;
}

void run(const Launch& launch, CUcontext context) {
  if (launch.null_buffer) return run_faulty_kernel(context, kXidPageFault);
  const int rank = launch.comm.rank;
  Seat* seats = launch.seats;
  Seat& own = seats[rank];
  const auto stopped = [&] {
    return context->sticky_error != CUDA_SUCCESS || *launch.comm.abort_flag;
  };

  for (const Signature& signature : launch.collectives) {
    if (stopped()) return;
    const uint64_t number = own.collectives + 1;
    own.signatures[number % 2] = signature;
    own.collectives = number;
    const auto agrees = [&](const Seat& seat) {
      return seat.collectives >= number && seat.signatures[number % 2] == signature;
    };
    poll_until([&] { return stopped() || std::all_of(seats, seats + launch.comm.ranks, agrees); });
  }

  // A group's transfers go on side by side, so all are offered before any is awaited.
  for (const auto& [peer, sends, bytes] : launch.transfers) {
    (sends ? own.bytes_sent : own.bytes_received)[peer] += bytes;
  }
  const auto matched = [&](const Transfer& transfer) {
    const int peer = transfer.peer;
    return transfer.sends ? seats[peer].bytes_received[rank] >= own.bytes_sent[peer]
                          : seats[peer].bytes_sent[rank] >= own.bytes_received[peer];
  };
  poll_until([&] {
    return stopped() || std::all_of(launch.transfers.begin(), launch.transfers.end(), matched);
  });
}

}  // namespace

bool is_nccl_kernel(const std::string& name) {
  return name.find("ncclKernel_") != std::string::npos &&
         name.ends_with("P11ncclDevCommmP8ncclWork");
}

Task nccl_kernel(void** arguments) {
  return [launch = read_launch(arguments)](CUcontext context) { run(launch, context); };
}

}  // namespace gpu
