#include "report/text/quote.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/symbols/anchor.h"
#include "report/text/printable.h"

namespace ranktrace::report {
namespace {

constexpr std::string_view kBlank = " \t\f";
constexpr size_t kMaxWidth = 200;
constexpr size_t kMaxQuotedLines = 7;

// Offsets into the lines, joined by line breaks.
struct Marks {
  size_t start = 0;
  size_t end = 0;
  size_t anchor_start = 0;
  size_t anchor_end = 0;

  [[nodiscard]] char at(size_t offset) const {
    if (offset < start || offset >= end) return ' ';
    return offset >= anchor_start && offset < anchor_end ? '^' : '~';
  }
};

Marks marks_of(const analysis::Frame& frame, const std::vector<std::string>& source) {
  const auto column = static_cast<size_t>(frame.column);
  const auto end_column = static_cast<size_t>(frame.end_column);
  if (column > source.front().size() || end_column > source.back().size()) return {};
  const std::string joined = fmt::format("{}", fmt::join(source, "\n"));
  const size_t end = joined.size() - source.back().size() + end_column;
  if (end <= column) return {};

  const auto anchor = analysis::find_anchor(std::string_view(joined).substr(column, end - column));
  const size_t after = joined.find_first_not_of(kBlank, end);
  const bool is_whole_statement = joined.find_first_not_of(kBlank) == column &&
                                  (after == std::string::npos || joined[after] == '#');
  if (is_whole_statement && (!anchor || anchor->is_only_step)) return {};
  return anchor ? Marks{column, end, column + anchor->start, column + anchor->end}
                : Marks{column, end, column, end};
}

size_t common_indent(const std::vector<std::string>& source) {
  size_t indent = std::string::npos;
  for (const std::string& line : source) indent = std::min(indent, line.find_first_not_of(kBlank));
  return indent;
}

// `offset` is that of the line's start.
void add_line(std::string_view line, size_t offset, size_t indent, const Marks& marks,
              std::vector<QuotedLine>& quoted) {
  std::string shown;
  std::string carets;
  const size_t first = line.find_first_not_of(kBlank);
  for (size_t at = indent; at < line.size();) {
    if (carets.size() >= kMaxWidth) {
      shown += "...";
      break;
    }
    const Glyph glyph = first_glyph(line.substr(at));
    shown += glyph.shown;
    carets.append(glyph.width, at < first ? ' ' : marks.at(offset + at));
    at += glyph.bytes;
  }
  quoted.push_back({shown});
  carets.erase(carets.find_last_not_of(' ') + 1);
  if (!carets.empty()) quoted.push_back({carets, Style::carets});
}

}  // namespace

std::vector<QuotedLine> quote(const analysis::Frame& frame,
                              const std::vector<std::string>& source) {
  if (source.empty()) return {};
  const Marks marks = marks_of(frame, source);
  const size_t indent = common_indent(source);
  std::vector<QuotedLine> quoted;
  size_t offset = 0;
  size_t left_out = 0;
  for (size_t index = 0; index < source.size(); offset += source[index++].size() + 1) {
    const bool starts_anchor =
        marks.anchor_start >= offset && marks.anchor_start <= offset + source[index].size();
    const bool is_edge = index < 2 || index + 1 == source.size();
    if (source.size() > kMaxQuotedLines && !is_edge && !starts_anchor) {
      ++left_out;
      continue;
    }
    if (left_out > 0)
      quoted.push_back(
          {fmt::format("... {} more line{}", left_out, left_out == 1 ? "" : "s"), Style::faint});
    left_out = 0;
    add_line(source[index], offset, indent, marks, quoted);
  }
  return quoted;
}

}  // namespace ranktrace::report
