// Sees fatal signals and requests to stop first, then gives them to whatever the job has installed.
// The job's calls of sigaction, signal and its kin still report and change only its own actions.
#pragma once

#include "record/format.h"

namespace ranktrace::plugin {

// Looks up the real functions while that is safe, outside any handler.
void prepare_signal_hooks();

void watch_signals();
bool is_watching_signals();

// Also known before a record is open.
record::format::StopRequest last_stop_request();

// If the job's own handler for a fault is ending the process, reports that fault.
void report_fault_being_handled();

}  // namespace ranktrace::plugin
