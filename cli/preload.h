// LD_PRELOAD for a job that this command starts.
#pragma once

#include <string>

#include "common/text.h"

namespace ranktrace::cli {

// Ours goes last: a sanitizer's runtime has to be first, and another MPI tool still reaches us.
inline std::string preload_with(const std::string& library) {
  std::string preloaded(common::environment("LD_PRELOAD"));
  if (common::contains(preloaded, "libranktrace.so")) return preloaded;
  return preloaded.empty() ? library : preloaded + ":" + library;
}

}  // namespace ranktrace::cli
