// The command's own output.
#pragma once

#include <unistd.h>

#include <cstring>
#include <stdexcept>

#include "common/files.h"
#include "common/output.h"
#include "report/text/colour.h"
#include "report/text/lines.h"

namespace ranktrace::report {

inline void warn(std::string_view text) {
  Lines lines(kJobPrefix);
  lines.add(0, text);
  common::write_lines(STDERR_FILENO, lines.text());
}

inline void print(std::string_view text) {
  if (!common::write_all(STDOUT_FILENO, text)) {
    throw std::runtime_error(std::string("cannot write the output: ") + std::strerror(errno));
  }
}

// For text that a person reads, and never for what a program does.
inline void print_coloured(std::string_view lines) { print(coloured_for(STDOUT_FILENO, lines)); }

}  // namespace ranktrace::report
