// Part of the NCCL test double: the network that SIMULATED_GPU_NETWORK describes.
#include "network.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "../gpu/machine.h"

namespace nccl_double {
namespace {

struct Network {
  bool reports_lost_peers = false;
  Link fault = Link::works;
  long faulty_kernel = 0;
};

int rank_in_job() {
  for (const char* variable : {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}) {
    if (const char* rank = std::getenv(variable)) return std::atoi(rank);
  }
  return 0;
}

Network read_network() {
  const char* setting = std::getenv("SIMULATED_GPU_NETWORK");
  int rank = 0;
  long kernel = 0;
  if (setting == nullptr) return {};
  if (std::string(setting) == "up") return {true};
  if (std::sscanf(setting, "silent:%ld", &kernel) == 1) return {false, Link::is_silent, kernel};
  if (std::sscanf(setting, "%d:%ld", &rank, &kernel) != 2) {
    gpu::die("SIMULATED_GPU_NETWORK must be up, RANK:N or silent:N");
  }
  return {true, rank == rank_in_job() ? Link::breaks : Link::works, kernel};
}

const Network& network() {
  static const Network described = read_network();
  return described;
}

}  // namespace

bool network_reports_lost_peers() { return network().reports_lost_peers; }

Link link_of_next_kernel() {
  static std::atomic<long> kernels = 0;
  const long number = ++kernels;
  const Network& net = network();
  const bool is_hit =
      net.fault == Link::is_silent ? number >= net.faulty_kernel : number == net.faulty_kernel;
  return is_hit ? net.fault : Link::works;
}

}  // namespace nccl_double
