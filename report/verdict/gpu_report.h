// The GPU's part of a rank's report: the error, the launches that may have caused it, and what the
// driver said.
#pragma once

#include "report/verdict/verdict.h"

namespace ranktrace::report {

// `call` is the failed call behind `error`. Either may be null.
void add_gpu_evidence(RankReport& report, const Error* call, const Error* error,
                      Symbolizer& symbolizer);

// The GPU on which the rank failed, or else its first. Null if it has used none.
const analysis::Device* device_of(const Record& rank);

}  // namespace ranktrace::report
