// The stack from which an operation was called. It is unwound once; later calls only recognize it.
#pragma once

#include "plugin/session.h"
#include "plugin/stacks/known_stacks.h"

namespace ranktrace::plugin {

// The thread's Python frames if it has any, else its native ones. A spare site is kept short.
Ref call_site(Session& session, Caller caller, Priority priority = Priority::routine);

}  // namespace ranktrace::plugin
