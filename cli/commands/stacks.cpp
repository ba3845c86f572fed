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

// Ranks that are at one place, and the words that follow their names.
struct Gathering {
  std::string heading;
  report::Text stack;
  std::vector<int> ranks;
};

Gathering gathering_at(const Record& rank, report::Places& places) {
  report::Place place = places.of(rank);
  const bool has_no_place = rank.operations.empty() && place.stack.empty();
  return {(place.heading.empty() ? "" : ", ") + place.heading + (has_no_place ? "" : ":"),
          std::move(place.stack)};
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
  std::map<std::string, Gathering> by_place;
  for (const Record& rank : job.ranks) {
    const Gathering own = gathering_at(rank, known);
    by_place.try_emplace(own.heading + own.stack.plain(), own)
        .first->second.ranks.push_back(rank.rank());
  }
  // The odd ones out come last, next to the prompt.
  std::vector<Gathering> gatherings;
  gatherings.reserve(by_place.size());
  for (auto& [text, gathering] : by_place) gatherings.push_back(std::move(gathering));
  std::sort(gatherings.begin(), gatherings.end(), [](const auto& left, const auto& right) {
    return left.ranks.size() != right.ranks.size() ? left.ranks.size() > right.ranks.size()
                                                   : left.ranks < right.ranks;
  });
  for (const Gathering& gathering : gatherings) {
    report::Lines lines("");
    lines.add(0, report::Style::strong, report::name_ranks(gathering.ranks), gathering.heading);
    report::print_coloured(lines.text() + gathering.stack);
  }
  return kExitHealthy;
}

}  // namespace ranktrace::cli
