#include "watcher/fleet/outcome.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sstream>

#include "common/text.h"
#include "report/text/lines.h"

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

std::string to_text(const Outcome& outcome) {
  return fmt::format("{} {:d} {:d} {:d} {} {}\n{}", static_cast<int>(outcome.kind),
                     outcome.is_notice, outcome.has_failed, outcome.step.has_value(),
                     outcome.step.value_or(0), fmt::join(outcome.culprits, " "), outcome.text);
}

std::optional<Outcome> outcome_from(std::string_view text) {
  std::istringstream fields{std::string(common::take_field(text, '\n'))};
  Outcome outcome;
  unsigned kind = 0;
  bool has_step = false;
  int64_t step = 0;
  if (!(fields >> kind >> outcome.is_notice >> outcome.has_failed >> has_step >> step) ||
      kind > static_cast<unsigned>(analysis::Kind::incomplete))
    return std::nullopt;
  outcome.kind = static_cast<analysis::Kind>(kind);
  if (has_step) outcome.step = step;
  for (int rank = 0; fields >> rank;) {
    if (rank < 0 || rank >= record::format::kMaxRanks) return std::nullopt;
    outcome.culprits.push_back(rank);
  }
  report::Lines lines("");
  while (!text.empty()) lines.add(0, common::take_field(text, '\n'));
  outcome.text = lines.text().plain();
  return outcome;
}

}  // namespace ranktrace::watcher
