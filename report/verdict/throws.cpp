#include "report/verdict/throws.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/symbols/names.h"

namespace ranktrace::report {

std::vector<SwallowedThrows> find_swallowed_throws(const Job& job, Symbolizer& symbolizer) {
  struct Entry {
    const Record* rank;
    const analysis::ThrowSite* site;
    SwallowedThrows throws;
  };
  std::map<std::string, Entry> by_site;
  std::vector<analysis::NativeFrame> all_frames;
  for (const Record& rank : job.ranks) {
    const Error* fatal = fatal_error(rank);
    for (const analysis::ThrowSite& site : rank.throws) {
      const uint64_t uncaught =
          fatal != nullptr && site.stack && fatal->thrown_at == site.stack ? 1 : 0;
      if (site.count == uncaught) continue;
      const auto [entry, is_new] = by_site.try_emplace(
          site.type + analysis::key_of(site.stack.get()), Entry{&rank, &site, {}});
      if (is_new && site.stack)
        all_frames.insert(all_frames.end(), site.stack->native.begin(), site.stack->native.end());
      SwallowedThrows& throws = entry->second.throws;
      throws.count += site.count - uncaught;
      throws.reached_python += site.reached_python - std::min(site.reached_python, uncaught);
      throws.count_by_rank[rank.rank()] += site.count - uncaught;
    }
  }

  symbolizer.resolve(all_frames);  // One pass over each binary serves every site.
  std::vector<SwallowedThrows> sites;
  for (auto& [key, entry] : by_site) {
    entry.throws.type = analysis::shorten(analysis::demangle_type(entry.site->type));
    entry.throws.trace = trace_of(*entry.rank, entry.site->stack.get(), symbolizer);
    sites.push_back(std::move(entry.throws));
  }
  std::stable_sort(sites.begin(), sites.end(),
                   [](const auto& left, const auto& right) { return left.count > right.count; });
  return sites;
}

uint64_t count_throws_without_site(const Job& job) {
  uint64_t count = 0;
  for (const Record& rank : job.ranks) count += rank.dropped.throws;
  return count;
}

}  // namespace ranktrace::report
