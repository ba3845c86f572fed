// Gathers, while a job runs, the evidence that is gone once its launcher has killed it.
#pragma once

#include "analysis/rules/finding.h"

namespace ranktrace::watcher {

// Silently, from ranks that wait or are waited for. True if the records have changed.
// `is_asked`: a rank on another node may be waiting.
bool take_due_snapshots(const analysis::Job& job, bool is_asked = false);

// Whether the finding is about a stuck rank that has shown nothing yet.
bool lacks_snapshot(const analysis::Finding& finding);

// Such a rank may be signalled. True if the records have changed.
bool insist_on_snapshot(const analysis::Finding& finding);

// Has all ranks sample their stacks once some rank begins to look like a straggler.
void sample_if_suspect(const analysis::Job& job);

// Notes for how long each rank has waited for a core, which may be all of its imbalance.
void note_core_waits(const analysis::Job& job);

// Has each rank leave with kExitOnHang, and kills those that cannot.
void end_hanging_job(const analysis::Job& job);

}  // namespace ranktrace::watcher
