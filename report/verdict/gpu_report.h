// The GPU's part of a rank's report: the error, the launches that may have caused it, and what the
// driver said.
#pragma once

#include "report/verdict/verdict.h"

namespace ranktrace::report {

// `call` is the failed call behind `error`. Either may be null.
void add_gpu_evidence(RankReport& report, const Error* call, const Error* error,
                      Symbolizer& symbolizer);

// For a GPU that does not get on: which it is, the last operation that it completed, the launches
// since, and any Xid. `stopped_at` is null if its host has queued no operation behind them.
void add_halt(RankReport& report, const Operation* stopped_at, Symbolizer& symbolizer);

// What NVML says of a slow GPU, and of a peer's.
void note_health(RankReport& report, const Record& peer);

// The GPU on which the rank failed, or else its first. Null if it has used none.
const analysis::Device* device_of(const Record& rank);

}  // namespace ranktrace::report
