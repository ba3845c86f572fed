// The report that a rank prints by itself when the watcher gives none. A signal handler may call
// it.
#pragma once

#include <ucontext.h>

#include "plugin/session.h"
#include "plugin/stacks/unwind.h"

namespace ranktrace::plugin {

void print_raw_report(const Session& session, const record::format::Error& error,
                      const NativeFrames& at_signal, std::string_view why,
                      std::string_view records);

}  // namespace ranktrace::plugin
