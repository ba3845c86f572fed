#pragma once

#include "analysis/load/records/arena.h"

namespace ranktrace::analysis {

Values read_values(const format::Values& raw, Arena& arena, LaterParts& later);

}  // namespace ranktrace::analysis
