// Reports as JSON. Fields are only ever added, and each must be described in schema/.
#pragma once

#include <string>

#include "report/verdict/throws.h"
#include "report/verdict/verdict.h"

namespace ranktrace::report {

// With a symbolizer, each rank also lists its groups and the operations in its ring.
std::string report_json(const analysis::Job& job, const Verdict& verdict,
                        analysis::Symbolizer* for_operations);

std::string throws_json(const analysis::Job& job, std::span<const SwallowedThrows> sites);

// The file from which torchrun takes a failed rank's traceback and time.
std::string torchrun_error_json(const std::string& summary, const std::string& report,
                                int64_t wall_seconds);

}  // namespace ranktrace::report
