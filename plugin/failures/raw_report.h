// The report that a rank prints by itself when the watcher gives none. A signal handler may call
// it.
#pragma once

#include <ucontext.h>

#include "plugin/session.h"

namespace ranktrace::plugin {

void print_raw_report(const Session& session, const record::format::Error& error,
                      const ucontext_t* context, std::string_view why, std::string_view records);

}  // namespace ranktrace::plugin
