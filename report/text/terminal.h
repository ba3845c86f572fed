// The command's own output.
#pragma once

#include <unistd.h>

#include <cstring>
#include <stdexcept>

#include "common/files.h"
#include "common/output.h"
#include "report/text/lines.h"

namespace ranktrace::report {

inline void warn(std::string_view text) {
  Lines lines(kJobPrefix);
  lines.add(0, text);
  common::write_lines(STDERR_FILENO, lines.text().plain());
}

inline void print(std::string_view text) {
  if (!common::write_all(STDOUT_FILENO, text)) {
    throw std::runtime_error(std::string("cannot write the output: ") + std::strerror(errno));
  }
}

// A terminal whose TERM is set, and not to "dumb".
inline bool takes_escapes(int descriptor) {
  const std::string_view terminal = common::environment("TERM");
  return isatty(descriptor) != 0 && !terminal.empty() && terminal != "dumb";
}

inline bool takes_colour(int descriptor) {
  return takes_escapes(descriptor) && common::environment("NO_COLOR").empty();
}

// For text that a person reads, and never for what a program does.
inline void print_coloured(const Text& text) {
  print(takes_colour(STDOUT_FILENO) ? text.coloured() : text.plain());
}

}  // namespace ranktrace::report
