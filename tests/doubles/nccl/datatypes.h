// Part of the NCCL test double: the datatypes, and their arithmetic.
#pragma once

#include <cstddef>
#include <vector>

#include "api.h"

namespace nccl_double {

struct Datatype {
  const char* name;
  size_t size;
  // Reduces `count` elements of each rank's input into `result`.
  void (*reduce)(ncclRedOp_t how, const std::vector<const char*>& inputs, size_t count,
                 char* result);
};

const Datatype& datatype(ncclDataType_t type);

}  // namespace nccl_double
