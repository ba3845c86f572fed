// A mismatch often shows only steps after the extra or skipped call. Call sites show where that
// was.
#pragma once

#include "analysis/rules/finding.h"

namespace ranktrace::analysis {

// Moves the finding to where its witness first left `peer`, and adds an exception that it
// swallowed near there. `usual` is the peer's side of the mismatch; null if it had left.
void walk_back(const Job& job, const Record& peer, const Operation* usual, Finding& finding);

}  // namespace ranktrace::analysis
