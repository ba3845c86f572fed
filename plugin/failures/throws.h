// Counts C++ throws by site, and remembers which exception each thread is handling.
#pragma once

#include <optional>

#include "plugin/session.h"

namespace ranktrace::plugin {

struct Thrown {
  const void* object = nullptr;
  const void* type = nullptr;
  record::format::ThrowSite* site = nullptr;  // Null if no record was open, or it was full.
  pid_t thread = 0;
  bool reached_python = false;
};

// The exception that this thread is throwing or has caught. A signal handler may call it.
std::optional<Thrown> current_exception();

// The parent's throw sites mean nothing in a forked child.
void forget_throws();

}  // namespace ranktrace::plugin
