// Part of the NCCL test double: what a kernel does. It runs on its stream's thread.
#pragma once

#include <vector>

#include "communicator.h"
#include "task.h"

namespace nccl_double {

// False if an abort or a fault ended it, with its work undone. NCCL does not say what calls that
// disagree do; here they hang.
bool move_data(Communicator& comm, const std::vector<Task>& tasks);

}  // namespace nccl_double
