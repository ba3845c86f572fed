// The one place that decides whether an error is a cause, or a symptom of something else.
#pragma once

#include "analysis/model/record.h"

namespace ranktrace::analysis {

// Whether a peer, the transport or a request to stop explains the error.
bool is_symptom(const Record& rank, const Error& error);

// Whether the rank gave up on a wait because it took too long.
bool has_timed_out(const Record& rank);

}  // namespace ranktrace::analysis
