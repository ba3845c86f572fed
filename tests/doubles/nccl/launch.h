// Part of the NCCL test double: puts work on a stream, and tells the profiler plugin of it. A host
// function stands in for the kernel.
#pragma once

#include <memory>
#include <vector>

#include "communicator.h"
#include "task.h"

namespace nccl_double {

// What one group gives one communicator to do. It takes one kernel.
struct Plan {
  std::shared_ptr<Communicator> comm;
  std::vector<cudaStream_t> streams;
  bool captured = false;
  int mask = 0;
  void* group_api_event = nullptr;
  std::vector<Task> tasks;
};

// NCCL connects lazily: for the first collective, and for the first message to or from each peer.
// Gives what the plan needs and no earlier one did.
std::vector<Connection> claim_connections(const Plan& plan);

ncclResult_t launch(Plan plan);

}  // namespace nccl_double
