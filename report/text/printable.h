// Keeps a job's text from driving the terminal or forging lines of a log.
#pragma once

#include <string>
#include <string_view>

namespace ranktrace::report {

// One character of some text, as it is shown.
struct Glyph {
  size_t bytes;  // In the text.
  std::string shown;
  size_t width;
};

// The first character. Controls, invisible reordering marks and invalid bytes become escapes.
Glyph first_glyph(std::string_view text);

// One line of at most `limit` bytes; what is cut off shows as "...".
std::string printable(std::string_view text, size_t limit = 1000);

// With a backslash before each of the `special` characters.
std::string with_backslashes(std::string_view text, std::string_view special);

// Quoted for a shell, if it needs to be.
std::string shell_word(std::string_view text);

}  // namespace ranktrace::report
