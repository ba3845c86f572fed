// Part of the NCCL test double: waiting for the other ranks of a communicator.
#include "exchange.h"

#include <unistd.h>

#include <cstring>
#include <set>

#include "../gpu/machine.h"
#include "errors.h"
#include "network.h"

namespace nccl_double {
namespace {

// The first unfinished transfer of each pipe.
std::vector<Transfer*> next_in_line(std::vector<Transfer>& transfers) {
  std::set<Connection> busy;
  std::vector<Transfer*> next;
  for (Transfer& each : transfers) {
    if (each.moved == each.bytes.size()) continue;
    if (busy.emplace(each.lane, each.peer, each.sends).second) next.push_back(&each);
  }
  return next;
}

bool advance_or_fail(Communicator& comm, Transfer& transfer) {
  // Asked first, since what a peer sent before it left still arrives.
  const bool is_lost =
      network_reports_lost_peers() && comm.has_met && comm.wire.has_hung_up(transfer.peer);
  if (comm.wire.advance(transfer)) return true;
  if (is_lost) comm.break_down(ncclRemoteError, "socketProgress: Connection closed by remote peer");
  return false;
}

ncclResult_t exchange_on_host(Communicator& comm, std::vector<Transfer>& transfers) {
  if (exchange(comm, transfers)) return ncclSuccess;
  if (const ncclResult_t error = comm.network_error) return error;
  return fail(ncclInternalError, "aborted while waiting for the other ranks");
}

}  // namespace

bool exchange(Communicator& comm, std::vector<Transfer>& transfers) {
  while (true) {
    const uint32_t seen = comm.wire.bell();
    if (comm.aborted) return false;
    const std::vector<Transfer*> next = next_in_line(transfers);
    if (next.empty()) return true;
    bool has_moved = false;
    for (Transfer* each : next) {
      if (comm.network_error == ncclSuccess) has_moved |= advance_or_fail(comm, *each);
      if (comm.network_error != ncclSuccess && each->lane >= Lane::bootstrap) return false;
    }
    if (has_moved) {
      comm.wire.ring();
    } else {
      comm.wire.sleep_until_rung(seen);
    }
  }
}

ncclResult_t meet(Communicator& comm, Offer mine, std::vector<Offer>& all) {
  const std::string bytes(reinterpret_cast<const char*>(&mine), sizeof mine);
  std::vector<Transfer> transfers;
  for (const bool sends : {false, true}) {
    for (int peer = 0; peer < comm.size; ++peer)
      transfers.push_back({Lane::bootstrap, peer, sends, bytes});
  }
  if (const ncclResult_t error = exchange_on_host(comm, transfers)) return error;
  all.resize(comm.size);
  for (int peer = 0; peer < comm.size; ++peer) {
    std::memcpy(static_cast<void*>(&all[peer]), transfers[peer].bytes.data(), sizeof mine);
  }
  return ncclSuccess;
}

ncclResult_t meet(Communicator& comm) {
  std::vector<Offer> offers;
  return meet(comm, {}, offers);
}

ncclResult_t open_wire(Communicator& comm) {
  const std::string path = gpu::shared_file("nccl-" + std::to_string(comm.place));
  if (!comm.wire.open(path, comm.rank, comm.size)) {
    return fail(ncclSystemError, "the ranks need a folder in SIMULATED_GPU_DIR");
  }
  if (const ncclResult_t error = meet(comm)) return error;
  comm.has_met = true;
  unlink(path.c_str());
  return ncclSuccess;
}

ncclResult_t connect(Communicator& comm, const std::vector<Connection>& connections) {
  std::vector<Transfer> greetings;
  for (const auto& [lane, peer, sends] : connections) {
    if (lane == Lane::messages) {
      greetings.push_back({Lane::offers, peer, sends, "!"});
      greetings.push_back({Lane::answers, peer, !sends, "!"});
    } else if (const ncclResult_t error = meet(comm)) {
      return error;
    }
  }
  return exchange_on_host(comm, greetings);
}

}  // namespace nccl_double
