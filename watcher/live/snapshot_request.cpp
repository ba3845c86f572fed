#include "watcher/live/snapshot_request.h"

#include <algorithm>
#include <deque>

#include "analysis/knowledge/evidence.h"
#include "common/futex.h"
#include "common/timing.h"
#include "record/live/live_folder.h"
#include "record/live/writer.h"

namespace ranktrace::watcher {

bool request_snapshots(std::span<const analysis::Record* const> ranks, bool may_signal) {
  using record::shared;
  std::deque<record::LiveHeader> asked;
  for (const analysis::Record* rank : ranks) {
    if (rank->seal != 0 || !rank->has(record::format::kMonitor) || rank->stopped_time != 0 ||
        rank->observed.death_time != 0)
      continue;
    const record::LiveHeader& header = asked.emplace_back(common::Path::of(rank->path));
    if (!header) {
      asked.pop_back();
      continue;
    }
    shared(header.control().may_signal).store(may_signal ? 1 : 0);
    shared(header.control().snapshots_wanted).fetch_add(1);
    common::ring(header.control().bell);
  }
  common::wait_until(may_signal ? timing::kSignalledSnapshot : timing::kSilentSnapshot, [&] {
    return std::all_of(asked.begin(), asked.end(), [](const record::LiveHeader& header) {
      return shared(header.control().snapshots_taken).load() ==
             shared(header.control().snapshots_wanted).load();
    });
  });
  // Workers answer by themselves, and nothing says how many there are.
  if (!asked.empty()) common::wait_until(timing::kWorkerSnapshots, [] { return false; });
  return !asked.empty();
}

}  // namespace ranktrace::watcher
