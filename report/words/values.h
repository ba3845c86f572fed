// The words for the findings about numbers.
#pragma once

#include "report/words/findings.h"

namespace ranktrace::report {

Claim claim_of(const Job& job, const Finding& finding, const analysis::found::BadInput& what);
Claim claim_of(const Job& job, const Finding& finding, const analysis::found::Drift& what);
Claim claim_of(const Job& job, const Finding& finding, const analysis::found::SwappedKeys& what);

// What to try next; empty for any other finding.
std::string_view advice_on_values(const Finding& finding);

}  // namespace ranktrace::report
