// Output lines with a common prefix. Whatever is added is made printable.
#pragma once

#include <string>
#include <string_view>

#include "report/text/printable.h"

namespace ranktrace::report {

inline constexpr std::string_view kJobPrefix = "[ranktrace]: ";

inline std::string rank_prefix(int rank) { return "[rank" + std::to_string(rank) + "]: "; }

class Lines {
 public:
  explicit Lines(std::string_view prefix) : prefix_(prefix) {}

  // The default limit keeps a line within what a pipe writes in one piece.
  void add(size_t indent, std::string_view text, size_t limit = 4000) {
    text_.append(prefix_).append(indent, ' ').append(printable(text, limit)).append("\n");
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string prefix_;
  std::string text_;
};

}  // namespace ranktrace::report
