// Part of the NCCL test double: the work that a kernel is given.
#pragma once

#include <cstddef>

#include "api.h"

namespace nccl_double {

enum class Function {
  all_reduce,
  broadcast,
  reduce,
  all_gather,
  reduce_scatter,
  all_to_all,
  gather,
  scatter,
  send,
  receive,
};

// One collective, or one side of a point-to-point transfer. As in NCCL, an all-to-all, a gather and
// a scatter are made of transfers.
struct Task {
  Function function;
  const void* send = nullptr;
  void* receive = nullptr;  // The buffer of a transfer, in either direction.
  size_t count = 0;
  ncclDataType_t type = ncclInt8;
  size_t bytes = 0;
  ncclRedOp_t reduction = ncclSum;
  int root = 0;  // The peer of a transfer.
  int mask = 0;
  void* api_event = nullptr;

  [[nodiscard]] bool is_p2p() const { return function >= Function::send; }
};

inline const char* name_of(Function function) {
  constexpr const char* kNames[] = {"AllReduce",     "Broadcast", "Reduce", "AllGather",
                                    "ReduceScatter", "AlltoAll",  "Gather", "Scatter",
                                    "Send",          "Recv"};
  return kNames[static_cast<int>(function)];
}

}  // namespace nccl_double
