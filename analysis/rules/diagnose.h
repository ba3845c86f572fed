// Runs the rules on a job, and picks the verdict among their findings.
#pragma once

#include "analysis/rules/finding.h"

namespace ranktrace::analysis {

struct Limits {
  int64_t stall_time;
};

// As set here, or else as the job had them.
Limits limits_for(const Job& job);

Diagnosis diagnose(const Job& job, const Limits& limits);

// The same, after reading the whole records of the ranks that the verdict rests on.
Diagnosis diagnose_in_depth(Job& job, const Limits& limits);

}  // namespace ranktrace::analysis
