// Makes a rank's operations and groups of its dump's entries.
#pragma once

#include "analysis/load/flight/dump.h"

namespace ranktrace::analysis::flight {

// `file_time` is when the file was last written. Throws record::ReadError.
Dump import_contents(const Contents& contents, int rank, int64_t file_time);

}  // namespace ranktrace::analysis::flight
