#include "watcher/fleet/outcome.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <sstream>

#include "common/files.h"
#include "common/text.h"

namespace ranktrace::watcher {

std::string Outcome::message() const {
  constexpr size_t kMaxBytes = 4096;
  std::string lines;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = common::take_field(rest, '\n');
    if (lines.size() + line.size() >= kMaxBytes) break;
    lines.append(line).append("\n");
  }
  return lines;
}

bool write_outcome(const std::string& path, const Outcome& outcome) {
  return common::replace_file(
      path, fmt::format("{} {:d} {:d} {:d} {} {}\n{}", static_cast<int>(outcome.kind),
                        outcome.is_notice, outcome.has_failed, outcome.step.has_value(),
                        outcome.step.value_or(0), fmt::join(outcome.culprits, " "), outcome.text));
}

std::optional<Outcome> read_outcome(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  std::istringstream fields(line);
  Outcome outcome;
  unsigned kind = 0;
  bool has_step = false;
  int64_t step = 0;
  if (!(fields >> kind >> outcome.is_notice >> outcome.has_failed >> has_step >> step) ||
      kind > static_cast<unsigned>(analysis::Kind::incomplete))
    return std::nullopt;
  outcome.kind = static_cast<analysis::Kind>(kind);
  if (has_step) outcome.step = step;
  for (int rank = 0; fields >> rank;) outcome.culprits.push_back(rank);
  std::getline(file, outcome.text, '\0');
  return outcome;
}

}  // namespace ranktrace::watcher
