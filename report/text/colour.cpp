#include "report/text/colour.h"

#include <unistd.h>

#include "common/text.h"

namespace ranktrace::report {
namespace {

using common::slice;

constexpr std::string_view kBold = "\x1b[1m";
constexpr std::string_view kFaint = "\x1b[2m";
constexpr std::string_view kRed = "\x1b[31m";
constexpr std::string_view kGreen = "\x1b[32m";
constexpr std::string_view kYellow = "\x1b[33m";
constexpr std::string_view kCyan = "\x1b[36m";
constexpr std::string_view kBoldRed = "\x1b[1;31m";
constexpr std::string_view kBoldGreen = "\x1b[1;32m";
constexpr std::string_view kPlain = "\x1b[0m";

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kWholeLine = std::string_view::npos;

// For the start of a line, after its prefix and its indent.
struct Paint {
  std::string_view colour;
  size_t length = 0;
};

struct Opening {
  size_t indent;
  std::string_view words;
  std::string_view colour;
  bool colours_whole_line = false;
};

constexpr std::array kOpenings{Opening{0, "verdict: healthy", kBoldGreen, true},
                               Opening{0, "verdict: ", kBoldRed, true},
                               Opening{0, "ranktrace: ", kBold, true},
                               Opening{2, "... ", kFaint, true},
                               Opening{2, "note: ", kYellow},
                               Opening{0, "ok  ", kGreen},
                               Opening{0, "absent  ", kFaint},
                               Opening{0, "warning  ", kYellow},
                               Opening{0, "problem  ", kBoldRed}};

// "[rank3]: " or "[ranktrace]: "
size_t length_of_prefix(std::string_view line) {
  const size_t end = line.starts_with("[rank") ? line.find("]: ") : std::string_view::npos;
  return end == std::string_view::npos ? 0 : end + 3;
}

// "ranks 0-2,5"
size_t length_of_ranks(std::string_view text) {
  const size_t word = text.starts_with("rank ") ? 5 : text.starts_with("ranks ") ? 6 : 0;
  const std::string_view list = slice(text, word, text.find_first_not_of("0123456789,-", word));
  const size_t digits = list.find_last_of(kDigits) + 1;
  return word == 0 || digits == 0 ? 0 : word + digits;
}

// "train.py:31", if " in " follows.
size_t length_of_place(std::string_view text) {
  const size_t end = text.find(" in ");
  const size_t colon = slice(text, 0, end).find_last_not_of(kDigits);
  return end != std::string_view::npos && colon < end - 1 && text[colon] == ':' ? end : 0;
}

// "300 x std::out_of_range"
bool is_count_of_throws(std::string_view text) {
  return slice(text, text.find_first_not_of(kDigits)).starts_with(" x ");
}

Paint paint_of(size_t indent, std::string_view text) {
  for (const Opening& opening : kOpenings) {
    if (indent != opening.indent || !text.starts_with(opening.words)) continue;
    return {opening.colour,
            opening.colours_whole_line ? kWholeLine : opening.words.find_last_not_of(' ') + 1};
  }
  // Quoted source lies deeper, and only its carets are marked.
  if (indent > 2) return {kRed, text.find_first_not_of("~^ ") == kWholeLine ? kWholeLine : 0};
  if (indent == 0 && is_count_of_throws(text)) return {kBold, kWholeLine};
  if (const size_t length = length_of_ranks(text)) return {kBold, length};
  return {kCyan, indent == 2 ? length_of_place(text) : 0};
}

void append(std::string& out, std::string_view colour, std::string_view text) {
  if (!text.empty()) out.append(colour).append(text).append(kPlain);
}

void append_coloured(std::string& out, std::string_view line) {
  const size_t prefix = length_of_prefix(line);
  const size_t start = std::min(line.find_first_not_of(' ', prefix), line.size());
  const std::string_view text = slice(line, start);
  const Paint paint = paint_of(start - prefix, text);
  append(out, kFaint, slice(line, 0, prefix));
  out.append(start - prefix, ' ');
  append(out, paint.colour, slice(text, 0, paint.length));
  out.append(slice(text, paint.length));
}

}  // namespace

bool takes_escapes(int descriptor) {
  const std::string_view terminal = common::environment("TERM");
  return isatty(descriptor) != 0 && !terminal.empty() && terminal != "dumb";
}

std::string coloured_for(int descriptor, std::string_view lines) {
  if (!takes_escapes(descriptor) || !common::environment("NO_COLOR").empty())
    return std::string(lines);
  std::string out;
  while (!lines.empty()) {
    const bool is_whole = common::contains(lines, "\n");
    append_coloured(out, common::take_field(lines, '\n'));
    if (is_whole) out += '\n';
  }
  return out;
}

}  // namespace ranktrace::report
