#include "report/verdict/slowdown.h"

#include <fmt/format.h>

#include "common/clock.h"
#include "report/verdict/rank_report.h"
#include "report/words/slowness.h"

namespace ranktrace::report {

std::string ShownSlowdown::headline() const {
  return fmt::format(
      "slowdown: the job took {:.2f} times as long as it would with its work evened "
      "out, measured over {:.1f} s",
      factor, seconds);
}

std::optional<ShownSlowdown> show_slowdown(const Job& job, Symbolizer& symbolizer,
                                           const Verdict* verdict) {
  const auto slowdown = estimate_slowdown(job);
  if (!slowdown) return std::nullopt;
  ShownSlowdown shown{slowdown->factor, slowdown->time / common::kSecond};
  for (const analysis::Loss& loss : slowdown->losses) {
    std::optional<Frame> location;
    if (verdict != nullptr && verdict->kind == Kind::straggler && !loss.ranks.empty() &&
        verdict->culprits == loss.ranks)
      location = verdict->location;
    if (!location && loss.site != nullptr)
      location = user_frame_of(*loss.witness, loss.site, symbolizer);
    if (!location && loss.call != nullptr)
      location = site_of(*loss.witness, *loss.call, symbolizer);
    shown.losses.push_back({loss.cause, loss.ranks, loss.time / common::kSecond,
                            loss.time / slowdown->time, name_cause(loss), location});
  }
  return shown;
}

void add_slowdown(Lines& lines, const ShownSlowdown& slowdown) {
  constexpr size_t kLongestLine = 300;
  lines.add(0, slowdown.headline());
  for (const ShownLoss& loss : slowdown.losses) {
    lines.add(2,
              fmt::format("{:.1f} s ({:.0f}%) were lost to {}{}", loss.seconds, 100 * loss.share,
                          loss.text, name_location(loss.location, " (", ")")),
              kLongestLine);
  }
}

}  // namespace ranktrace::report
