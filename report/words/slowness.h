// The words for a job that loses time to imbalance.
#pragma once

#include "report/words/findings.h"

namespace ranktrace::report {

Claim claim_of(const Job& job, const Finding& finding, const analysis::found::Straggler& what);

// "the data loader of rank 2"
std::string name_cause(const analysis::Loss& loss);

std::string_view advice_on_cause(analysis::Cause cause);

}  // namespace ranktrace::report
