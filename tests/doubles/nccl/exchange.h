// Part of the NCCL test double: waiting for the other ranks of a communicator.
#pragma once

#include <vector>

#include "communicator.h"

namespace nccl_double {

// Runs all transfers side by side, and those of one pipe in order. False after an abort. An error
// ends the host's wait too, but a kernel waits on until the abort.
bool exchange(Communicator& comm, std::vector<Transfer>& transfers);

// What a rank brings to a meeting.
struct Offer {
  int color = 0;
  int key = 0;
};

// These block the host until the peers that it needs have made the same call.
ncclResult_t meet(Communicator& comm, Offer mine, std::vector<Offer>& all);
ncclResult_t meet(Communicator& comm);
ncclResult_t open_wire(Communicator& comm);
ncclResult_t connect(Communicator& comm, const std::vector<Connection>& connections);

}  // namespace nccl_double
