// ranktrace stacks
#include <algorithm>
#include <map>

#include "analysis/load/load.h"
#include "cli/commands/reading.h"
#include "report/text/places.h"
#include "report/text/terminal.h"
#include "report/words/words.h"
#include "watcher/live/snapshot_request.h"

namespace ranktrace::cli {
namespace {

using analysis::Record;
using analysis::Symbolizer;

// Follows the names of the ranks.
std::string render_place(const Record& rank, report::Places& places) {
  const report::Place place = places.of(rank);
  const bool has_no_place = rank.operations.empty() && place.stack.empty();
  report::Lines lines("");
  lines.add(0, (place.heading.empty() ? "" : ", ") + place.heading + (has_no_place ? "" : ":"));
  return lines.text() + place.stack;
}

}  // namespace

int stacks_command(const ReadOptions& options) {
  analysis::Job job = read_live_job(options);
  std::vector<const Record*> ranks;
  std::vector<std::string> paths;
  for (const Record& rank : job.ranks) {
    ranks.push_back(&rank);
    paths.push_back(rank.path);
  }
  const int64_t asked = common::now();
  if (watcher::request_snapshots(ranks, true)) {
    if (analysis::Job later = analysis::load_job(paths); !later.ranks.empty())
      job = std::move(later);
  }

  Symbolizer symbolizer(!options.raw, job.resolved);
  report::Places known(symbolizer, options.full, asked);
  std::map<std::string, std::vector<int>> by_place;
  for (const Record& rank : job.ranks) by_place[render_place(rank, known)].push_back(rank.rank());
  // The odd ones out come last, next to the prompt.
  std::vector<std::pair<std::string, std::vector<int>>> places(by_place.begin(), by_place.end());
  std::sort(places.begin(), places.end(), [](const auto& left, const auto& right) {
    return left.second.size() != right.second.size() ? left.second.size() > right.second.size()
                                                     : left.second < right.second;
  });
  for (const auto& [text, members] : places)
    report::print_coloured(report::name_ranks(members) + text);
  return kExitHealthy;
}

}  // namespace ranktrace::cli
