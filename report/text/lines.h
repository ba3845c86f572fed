// Output lines with a common prefix. Whatever is added is made printable.
#pragma once

#include <string>
#include <string_view>

#include "common/text.h"
#include "report/text/printable.h"
#include "report/text/styled.h"

namespace ranktrace::report {

inline constexpr std::string_view kJobPrefix = "[ranktrace]: ";

inline std::string rank_prefix(int rank) { return "[rank" + std::to_string(rank) + "]: "; }

class Lines {
 public:
  explicit Lines(std::string_view prefix) : prefix_(prefix) {}

  // The default limit keeps a line within what a pipe writes in one piece.
  static constexpr size_t kLimit = 4000;

  void add(size_t indent, std::string_view text, size_t limit = kLimit) {
    add(indent, Style::plain, {}, text, limit);
  }

  // Only `opening` has the style.
  void add(size_t indent, Style style, std::string_view opening, std::string_view rest = {},
           size_t limit = kLimit) {
    const std::string line = printable(std::string(opening).append(rest), limit);
    const size_t styled = printable(opening, limit).size();
    text_.append(prefix_, Style::prefix);
    text_.append(std::string(indent, ' '));
    text_.append(common::slice(line, 0, styled), style);
    text_.append(common::slice(line, styled));
    text_.append("\n");
  }

  [[nodiscard]] const Text& text() const { return text_; }

 private:
  std::string prefix_;
  Text text_;
};

}  // namespace ranktrace::report
