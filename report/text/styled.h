// Text whose parts have styles. A log gets the words alone, and a terminal gets colour too.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ranktrace::report {

enum class Style : uint8_t {
  plain,
  prefix,
  faint,
  strong,
  place,
  carets,
  good,
  warning,
  healthy,
  trouble,
};

class Text {
 public:
  Text() = default;
  explicit Text(std::string_view words, Style style = Style::plain) { append(words, style); }

  // A styled part must not hold a line break, so that each colour ends on its own line.
  void append(std::string_view words, Style style = Style::plain);
  Text& operator+=(const Text& more);
  friend Text operator+(Text text, const Text& more) { return std::move(text += more); }

  [[nodiscard]] bool empty() const { return plain_.empty(); }
  [[nodiscard]] const std::string& plain() const { return plain_; }
  [[nodiscard]] std::string coloured() const;
  [[nodiscard]] std::string without(Style style) const;

 private:
  struct Span {
    size_t start;
    size_t size;
    Style style;
  };

  template <typename Write>
  std::string rewrite(Write write) const;

  std::string plain_;
  std::vector<Span> spans_;
};

}  // namespace ranktrace::report
