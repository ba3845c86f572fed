// The Python exception that the calling thread is handling, read without the GIL.
#pragma once

#include "plugin/session.h"

namespace ranktrace::plugin::python {

// An Error entry, or 0 outside any `except` or unwinding `finally` block.
Ref handled_exception(Session& session);

}  // namespace ranktrace::plugin::python
