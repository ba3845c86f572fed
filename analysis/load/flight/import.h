// Makes a rank's operations and groups of its dump's entries.
#pragma once

#include "analysis/load/flight/dump.h"

namespace ranktrace::analysis::flight {

// Throws record::ReadError.
Dump import_contents(const Contents& contents, int rank);

}  // namespace ranktrace::analysis::flight
