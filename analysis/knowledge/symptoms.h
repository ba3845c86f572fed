// The one place that decides whether an error is a cause, or a symptom of something else.
#pragma once

#include "analysis/model/record.h"

namespace ranktrace::analysis {

// Whether a peer, the transport or a request to stop explains the error.
bool is_symptom(const Record& rank, const Error& error);

// Whether only its words make it a symptom, as when a store times out. No operation has failed, so
// the error may have nothing to do with the job's other ranks.
bool is_symptom_by_words_alone(const Record& rank, const Error& error);

// Whether the rank gave up on a wait because it took too long.
bool has_timed_out(const Record& rank);

}  // namespace ranktrace::analysis
