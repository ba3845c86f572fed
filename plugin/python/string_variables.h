// The variables of the calling thread's innermost frames that hold a short string. They are read
// from memory: asking Python for a frame's variables would keep all of their values alive.
#pragma once

#include <cstdint>
#include <string_view>

namespace ranktrace::plugin::python {

struct StringVariable {
  uint32_t depth;  // Of its frame.
  std::string_view name;
  uint64_t digest;  // Of its value.
};

// Takes the GIL, and runs no Python code.
void for_each_string_variable(void (*visit)(void* state, const StringVariable&), void* state);

}  // namespace ranktrace::plugin::python
