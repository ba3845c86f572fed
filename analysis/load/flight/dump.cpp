#include "analysis/load/flight/dump.h"

#include <algorithm>

#include "analysis/load/flight/import.h"
#include "analysis/load/records/reader.h"
#include "common/text.h"

namespace ranktrace::analysis::flight {
namespace {

using common::contains;
using record::ReadError;

constexpr std::string_view kDigits = "0123456789";
constexpr size_t kNowhere = std::string_view::npos;

// Where the last number starts that follows one of these words.
size_t find_number_after(std::string_view name, std::initializer_list<std::string_view> words) {
  for (size_t end = name.size(); (end = name.substr(0, end).find_last_of(kDigits)) != kNowhere;) {
    end = name.find_last_not_of(kDigits, end) + 1;
    const std::string_view before = name.substr(0, end);
    if (!before.ends_with('(') &&
        std::any_of(words.begin(), words.end(), [&](auto word) { return before.ends_with(word); }))
      return end;
  }
  return kNowhere;
}

// torch ends the name with the rank. A copy may have more after that, such as " (2).json".
size_t find_rank(std::string_view path) {
  const auto after_rank = [](std::string_view text) {
    return find_number_after(text, {"rank", "rank_", "rank-"});
  };
  const std::string_view name = common::base_name(path);
  const size_t start = path.size() - name.size();
  for (const size_t at :
       {after_rank(name), find_number_after(name, {"_"}), find_number_after(name, {""})}) {
    if (at != kNowhere) return start + at;
  }
  return after_rank(path.substr(0, start));
}

// PowerShell saves text as UTF-16, and all that matters in a dump is ASCII.
bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
}

std::string ascii_of(std::string_view bytes) {
  std::string text(bytes);
  std::erase_if(text, [](char byte) { return byte == '\0' || (byte & 0x80) != 0; });
  return text;
}

void shorten(Record& record, uint32_t history) {
  auto& operations = record.operations;
  if (operations.size() <= history) return;
  const auto kept = std::find_if(operations.begin(), operations.end() - history,
                                 [](auto& each) { return each.is_open_or_failed(); });
  record.is_shortened = kept != operations.begin();
  operations.erase(operations.begin(), kept);
  operations.shrink_to_fit();
}

}  // namespace

bool is_pickle(std::string_view start) {
  return start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
}

bool looks_like_dump(std::string_view start) {
  const auto has_key = [](std::string_view text) {
    return contains(text, "pg_config") || contains(text, "profiling_name");
  };
  if (is_pickle(start)) return has_key(start);
  const std::string opening = ascii_of(start.substr(0, 64));
  return common::slice(opening, opening.find_first_not_of(" \t\r\n")).starts_with('{') &&
         has_key(ascii_of(start));
}

Dump DumpReader::read(const std::string& path) {
  return read(read_file(path, kMaxDumpBytes), path);
}

Dump DumpReader::read(std::string_view bytes, const std::string& path) {
  const Value root = is_pickle(bytes)  ? read_pickle(bytes, document_)
                     : is_utf16(bytes) ? read_json(ascii_of(bytes), document_)
                                       : read_json(bytes, document_);
  read_contents(document_, root, bytes.size(), sites_, contents_);

  const size_t at = find_rank(path);
  const auto rank =
      common::parse_unsigned(common::slice(path, at, path.find_first_not_of(kDigits, at)));
  if (!rank || *rank >= record::format::kMaxRanks)
    throw ReadError("a dump's rank is only in its name, and this has none; name it like trace_7");
  Dump dump = import_contents(contents_, static_cast<int>(*rank));
  dump.record.path = path;
  dump.series = path.substr(0, at);
  shorten(dump.record,
          history_.value_or(record::affordable_history(dump.record.identity.world_size)));
  return dump;
}

}  // namespace ranktrace::analysis::flight
