// ranktrace throws
#include "report/verdict/throws.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands/reading.h"
#include "report/json/json.h"
#include "report/text/terminal.h"
#include "report/text/trace_text.h"
#include "report/words/words.h"

namespace ranktrace::cli {
namespace {

// "300 on rank 2; 30 each on ranks 0-1,3"
std::string describe_counts(const report::SwallowedThrows& site) {
  constexpr size_t kMaxCounts = 6;
  std::map<uint64_t, std::vector<int>, std::greater<>> ranks_by_count;
  for (const auto& [rank, count] : site.count_by_rank) ranks_by_count[count].push_back(rank);
  std::vector<std::string> parts;
  for (const auto& [count, ranks] : ranks_by_count) {
    if (parts.size() == kMaxCounts) {
      parts.emplace_back("fewer on other ranks");
      break;
    }
    parts.push_back(fmt::format("{}{} on {}", count, ranks.size() > 1 ? " each" : "",
                                report::name_ranks(ranks)));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string_view describe_catcher(const report::SwallowedThrows& site) {
  if (site.reached_python == 0) return "caught in C++";
  return site.reached_python >= site.count ? "caught in Python" : "caught in C++ and in Python";
}

}  // namespace

int throws_command(const ReadOptions& options) {
  const analysis::Job job = read_job(options);
  analysis::Symbolizer symbolizer(!options.raw, job.resolved);
  const auto sites = report::find_swallowed_throws(job, symbolizer);
  for (const std::string& problem : symbolizer.take_problems()) {
    if (!options.raw) report::warn("some frames are shown without names: " + problem);
  }
  if (options.format == "json") {
    report::print(report::throws_json(job, sites));
    return kExitHealthy;
  }
  report::Lines lines("");
  for (const report::SwallowedThrows& site : sites) {
    lines.add(0, report::Style::strong,
              fmt::format("{} x {}, {} ({})", site.count, site.type, describe_catcher(site),
                          describe_counts(site)));
    report::add_trace(lines, site.trace, options.full);
  }
  if (const uint64_t unplaced = report::count_throws_without_site(job)) {
    lines.add(0, fmt::format("{} more, at sites for which the records had no room", unplaced));
  }
  if (lines.text().empty()) lines.add(0, "no swallowed C++ exceptions");
  report::print_coloured(lines.text());
  return kExitHealthy;
}

}  // namespace ranktrace::cli
