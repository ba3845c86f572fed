#include "report/text/styled.h"

namespace ranktrace::report {
namespace {

std::string_view escape_of(Style style) {
  switch (style) {
    case Style::plain: break;
    case Style::prefix:
    case Style::faint: return "\x1b[2m";
    case Style::strong: return "\x1b[1m";
    case Style::place: return "\x1b[36m";
    case Style::carets: return "\x1b[31m";
    case Style::good: return "\x1b[32m";
    case Style::warning: return "\x1b[33m";
    case Style::healthy: return "\x1b[1;32m";
    case Style::trouble: return "\x1b[1;31m";
  }
  return "\x1b[0m";
}

}  // namespace

void Text::append(std::string_view words, Style style) {
  if (style != Style::plain && !words.empty())
    spans_.push_back({plain_.size(), words.size(), style});
  plain_ += words;
}

Text& Text::operator+=(const Text& more) {
  for (const Span& span : more.spans_)
    spans_.push_back({plain_.size() + span.start, span.size, span.style});
  plain_ += more.plain_;
  return *this;
}

// `write` gets each styled part, and the rest is copied.
template <typename Write>
std::string Text::rewrite(Write write) const {
  std::string out;
  size_t done = 0;
  for (const Span& span : spans_) {
    out.append(plain_, done, span.start - done);
    write(out, std::string_view(plain_).substr(span.start, span.size), span.style);
    done = span.start + span.size;
  }
  return out.append(plain_, done);
}

std::string Text::coloured() const {
  return rewrite([](std::string& out, std::string_view part, Style style) {
    out.append(escape_of(style)).append(part).append(escape_of(Style::plain));
  });
}

std::string Text::without(Style style) const {
  return rewrite([style](std::string& out, std::string_view part, Style own) {
    if (own != style) out += part;
  });
}

}  // namespace ranktrace::report
