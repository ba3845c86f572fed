// Reads what a record says about its rank's GPUs.
#pragma once

#include "analysis/load/records/arena.h"

namespace ranktrace::analysis {

Gpu read_gpu(const format::Gpu& raw, Arena& arena, LaterParts& later);

}  // namespace ranktrace::analysis
