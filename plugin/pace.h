// Keeps the totals of how the rank spends its time, and a sample of their history.
#pragma once

#include "plugin/stacks/call_site.h"

namespace ranktrace::plugin {

// A thread has waited in an operation that has now ended.
void note_waiting(Session& session, int32_t thread, int64_t start, int64_t end);

// Adds the totals to their history, unless that was done a moment ago. For the end of an operation.
void note_moment(Session& session, int64_t now);

enum class Pause { collection, batch };

// The calling thread has been held up since `start`.
void note_pause(Pause pause, int64_t start, Caller caller);

}  // namespace ranktrace::plugin
