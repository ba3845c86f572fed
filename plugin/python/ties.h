// Ties a C++ throw to the Python exception that a binding made of it. Call these with the GIL held,
// except `is_raising`.
#pragma once

#include <optional>

#include "plugin/failures/throws.h"
#include "plugin/python/frames.h"

namespace ranktrace::plugin::python {

// Whether this thread holds the GIL and has a Python error set.
bool is_raising();

// Call at the end of the catch block that set the error. False if there is nothing to tie.
bool tie_to_raised_exception(const Thrown& thrown);

struct Tie {
  const void* value;  // The exception; before 3.12, possibly still its bare message.
  Frame frame;        // The innermost one at the time. Its code object may be gone by now.
  int line;
  record::format::ThrowSite* site;
  bool from_other_thread;
};

// Addresses are reused, so the innermost frame must agree too, unless its code is null.
std::optional<Tie> find_tie(const void* exception, const void* first_argument, const Frame& frame);

}  // namespace ranktrace::plugin::python
