// A launcher may start a script that starts the real rank. Both have the rank's variables, and the
// script fails when the rank does, so the rank tells it that it is only a wrapper. A signal handler
// may call these.
#pragma once

#include "plugin/identity/launch.h"

namespace ranktrace::plugin {

// For a process that has just become this rank.
void tell_wrappers(const Launch& launch);

bool is_wrapper();

// Removes the mark, as the process ends.
void forget_being_wrapper();

}  // namespace ranktrace::plugin
