// The job's live communicators.
#pragma once

#include "collectives/nccl/abi.h"
#include "collectives/operation.h"

namespace ranktrace::collectives::nccl {

struct Communicator {
  Group* group = nullptr;
  // The old and the new members of a grown communicator cannot agree on its children's ids.
  bool has_private_id = false;
  cuda::Context context = nullptr;  // Whose default streams it uses; null if unknown.

  // Until NCCL has been asked for the ranks of a split: its id, and any function of that NCCL.
  uint64_t split_id = 0;
  const void* library = nullptr;
};

// Members are not known here: the analysis joins them from all ranks' records.
Group* add_nccl_group(uint64_t id, int rank, int size);

void add_communicator(Comm comm, const Communicator& communicator);
bool has_communicators();
std::optional<Communicator> find_communicator(Comm comm);

// True if it was the last. Its group stays as it is.
bool remove_communicator(Comm comm);

}  // namespace ranktrace::collectives::nccl
