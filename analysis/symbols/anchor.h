// Finds the part of a Python expression that failed: its operator, or its last call or subscript.
#pragma once

#include <optional>
#include <string_view>

namespace ranktrace::analysis {

// Byte offsets into the expression.
struct Anchor {
  size_t start;
  size_t end;
  bool is_only_step;  // The expression has no other call, subscript or operator to confuse it with.
};

// Nothing for a statement or any other kind of expression.
std::optional<Anchor> find_anchor(std::string_view expression);

}  // namespace ranktrace::analysis
