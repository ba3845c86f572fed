// The rules, for a job that was imported from Flight Recorder dumps.
#pragma once

#include "analysis/rules/rules.h"

namespace ranktrace::analysis {

Finding diagnose_dumps(const Job& job, const Limits& limits);

}  // namespace ranktrace::analysis
