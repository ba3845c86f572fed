// Makes torchrun name the culprit as its "Root Cause", with our report as the traceback.
#pragma once

#include "report/verdict/verdict.h"

namespace ranktrace::watcher {

// False without torchrun, for another node's rank, and once the file exists: the job's own
// `@record` may have written it.
bool needs_root_cause(const analysis::Record& culprit);

void write_root_cause(const report::Verdict& verdict);

}  // namespace ranktrace::watcher
