#include "analysis/symbols/source.h"

#include <fmt/format.h>
#include <iconv.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/files.h"
#include "common/hash.h"
#include "common/text.h"

namespace ranktrace::analysis {
namespace {

constexpr off_t kMaxSourceBytes = off_t{16} << 20;
constexpr size_t kMaxExcerptLines = 10'000;

// PEP 263: a comment on one of the first two lines.
std::string declared_encoding(std::string_view text) {
  for (int index = 0; index < 2; ++index) {
    const std::string_view line = common::take_field(text, '\n');
    const size_t word = std::min(line.find("coding:"), line.find("coding="));
    if (word == std::string_view::npos ||
        !common::slice(line, line.find_first_not_of(" \t")).starts_with('#'))
      continue;
    const std::string_view rest = common::slice(line, line.find_first_not_of(" \t", word + 7));
    std::string name(common::slice(rest, 0, rest.find_first_of(" \t\r;")));
    if (name.starts_with("latin"))
      std::erase_if(name, [](char letter) { return letter == '-' || letter == '_'; });
    return name;
  }
  return {};
}

void convert_to_utf8(std::string& text, const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) return;
  std::string converted(text.size() * 4, '\0');
  char* in = text.data();
  char* out = converted.data();
  size_t in_left = text.size();
  size_t out_left = converted.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left == 0) text = converted.substr(0, converted.size() - out_left);
}

bool has_changed(const Frame& frame, const struct stat& status) {
  const int64_t modified = common::nanoseconds(status.st_mtim);
  if (frame.language == Language::native) return modified > frame.stamp.modified;
  return frame.changed_since_start || status.st_size != frame.stamp.size ||
         modified != frame.stamp.modified;
}

}  // namespace

std::vector<std::string> decode_lines(std::string text, size_t first, size_t last) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (const std::string encoding = declared_encoding(text); !encoding.empty())
    convert_to_utf8(text, encoding);
  std::vector<std::string> lines;
  for (size_t start = 0, number = 1; start < text.size() && number <= last; ++number) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    if (number >= first) lines.push_back(text.substr(start, end - start));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return lines;
}

std::string excerpt_key(const Frame& frame) {
  return fmt::format("{:x} {} {} {} {}", common::mix_text(0, frame.file), frame.stamp.size,
                     frame.stamp.modified, frame.line, frame.end_line);
}

Excerpt excerpt_of(const Frame& frame) {
  if (frame.bundled_excerpt) return *frame.bundled_excerpt;
  if (frame.line <= 0 || frame.file.starts_with('<')) return {};
  struct stat status {};
  if (stat(frame.file.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return {{}, "the source file is missing"};
  if (has_changed(frame, status)) {
    return {{},
            frame.language == Language::native
                ? "the source file has changed since it was compiled"
                : "the source file has changed since the job started"};
  }
  if (status.st_size > kMaxSourceBytes) return {{}, "the source file is over 16 MiB"};

  std::string text(status.st_size, '\0');
  text.resize(common::read_start(frame.file.c_str(), text).size());
  const auto first = static_cast<size_t>(frame.line);
  const auto last = static_cast<size_t>(std::max(frame.end_line, frame.line));
  if (last - first >= kMaxExcerptLines) return {{}, "the expression is over 10,000 lines"};
  std::vector<std::string> lines = decode_lines(std::move(text), first, last);
  if (lines.size() <= last - first) return {{}, "the source file cannot be read up to that line"};
  return {std::move(lines), {}};
}

}  // namespace ranktrace::analysis
