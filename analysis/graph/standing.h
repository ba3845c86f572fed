// Where one rank stood at a moment, going by its own record alone.
#pragma once

#include <optional>

#include "analysis/graph/waits.h"

namespace ranktrace::analysis {

// When the rank first failed or was told to stop, if that ended it.
std::optional<int64_t> trouble_time(const Record& rank);

bool is_open_at(const Operation& operation, int64_t moment);

// Leaves `needs` empty. `awaited` gets the operations whose end the rank may be waiting for.
Standing standing_at(const Record& rank, int64_t moment, std::vector<const Operation*>& awaited);

}  // namespace ranktrace::analysis
