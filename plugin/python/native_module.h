// The functions of `_ranktrace_native`, which plugin/python/agent/_ranktrace_native.pyi documents.
#pragma once

#include "plugin/python/api.h"

namespace ranktrace::plugin::python {

const Method* native_methods();

}  // namespace ranktrace::plugin::python
