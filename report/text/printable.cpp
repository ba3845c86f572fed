#include "report/text/printable.h"

#include <fmt/format.h>

#include <algorithm>
#include <clocale>
#include <cwchar>

namespace ranktrace::report {
namespace {

// Logs are UTF-8 whatever the locale of a batch job is.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    previous_ = uselocale(utf8);
  }
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { uselocale(previous_); }

 private:
  locale_t previous_;
};

Glyph escaped(size_t bytes, std::string shown) {
  const size_t width = shown.size();
  return {bytes, std::move(shown), width};
}

bool reorders_text(wchar_t letter) {
  return (letter >= 0x2028 && letter <= 0x202e) || (letter >= 0x2066 && letter <= 0x2069);
}

}  // namespace

Glyph first_glyph(std::string_view text) {
  const auto byte = static_cast<unsigned char>(text[0]);
  if (byte == '\t') return {1, "    ", 4};
  if (byte >= 0x20 && byte < 0x7f) return {1, std::string(1, text[0]), 1};
  if (byte < 0x80) return escaped(1, fmt::format("\\x{:02x}", byte));

  const Utf8Locale locale;
  wchar_t letter = 0;
  std::mbstate_t state{};
  const size_t bytes = std::mbrtowc(&letter, text.data(), text.size(), &state);
  if (bytes > text.size()) return escaped(1, fmt::format("\\x{:02x}", byte));
  const int width = wcwidth(letter);
  if (width < 0 || reorders_text(letter))
    return escaped(bytes, fmt::format("\\u{:04x}", static_cast<unsigned>(letter)));
  return {bytes, std::string(text.substr(0, bytes)), static_cast<size_t>(width)};
}

std::string printable(std::string_view text, size_t limit) {
  std::string line;
  while (!text.empty()) {
    const Glyph glyph = first_glyph(text);
    if (line.size() + glyph.shown.size() > limit) return line + "...";
    line += glyph.shown;
    text.remove_prefix(glyph.bytes);
  }
  return line;
}

std::string with_backslashes(std::string_view text, std::string_view special) {
  std::string marked;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) marked += '\\';
    marked += letter;
  }
  return marked;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("/._-+=@:,").find(letter) != std::string_view::npos;
  };
  std::string word = text.starts_with('-') ? "./" : "";
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return word.append(text);
  const bool needs_escapes = printable(text, SIZE_MAX) != text;
  word += needs_escapes ? "$'" : "'";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (needs_escapes && (byte < 0x20 || byte >= 0x7f || letter == '\\' || letter == '\'')) {
      word += fmt::format("\\x{:02x}", byte);
    } else {
      word += letter == '\'' ? "'\\''" : std::string(1, letter);
    }
  }
  return word + "'";
}

}  // namespace ranktrace::report
