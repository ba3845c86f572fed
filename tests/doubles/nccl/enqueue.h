// Part of the NCCL test double: checks a collective or point-to-point call, and turns it into
// tasks of the open group. Like NCCL, it never looks at a buffer.
#pragma once

#include <cstddef>

#include "api.h"
#include "task.h"

namespace nccl_double {

struct Call {
  Function function;
  const void* send;
  void* receive;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction;
  int root;  // Or the peer.
  ncclComm_t comm;
  cudaStream_t stream;
  const ncclCollConfig_t* config = nullptr;
};

ncclResult_t enqueue(const Call& call);

}  // namespace nccl_double
