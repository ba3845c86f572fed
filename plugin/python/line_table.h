// Decodes a code object's `co_linetable`.
#pragma once

#include <cstdint>
#include <span>

namespace ranktrace::plugin::python {

// Columns count UTF-8 bytes and are -1 if unknown. The line is 0 if unknown.
struct Position {
  int line = 0;
  int end_line = 0;
  int column = -1;
  int end_column = -1;
};

// `offset` is the instruction's, in bytes. Python 3.10 keeps lines only.
Position find_line(std::span<const uint8_t> table, int first_line, int offset);
Position find_position(std::span<const uint8_t> table, int first_line, int offset);

}  // namespace ranktrace::plugin::python
