// The stack from which an operation was called. It is unwound once; later calls only recognize it.
#pragma once

#include "plugin/session.h"

namespace ranktrace::plugin {

// Where a hook was called from. Use it in the exported function itself.
#define RANKTRACE_CALLER \
  ::ranktrace::plugin::Caller { __builtin_return_address(0), __builtin_dwarf_cfa() }

struct Caller {
  void* return_address;
  const void* frame;
};

// The thread's Python frames if it has any, else its native ones. A spare site is kept short.
Ref call_site(Session& session, Caller caller, Priority priority = Priority::routine);

}  // namespace ranktrace::plugin
