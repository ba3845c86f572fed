#include "report/timeline/clocks.h"

#include <algorithm>

#include "analysis/graph/alignment.h"
#include "analysis/knowledge/evidence.h"

namespace ranktrace::report {
namespace {

constexpr size_t kMaxSamples = 31;

// For two nodes, what must be added to the second's times to give the first's.
using Samples = std::map<uint64_t, std::map<uint64_t, std::vector<int64_t>>>;

// MPI notes a request's end only when the rank asks for it.
bool ends_with_peers(const Operation& operation, const analysis::Group& group) {
  return operation.state == record::State::completed && operation.end_time != 0 &&
         analysis::synchronizes(operation, group) &&
         (operation.runtime != record::Runtime::mpi ||
          (operation.tag.flags & format::kNonBlocking) == 0);
}

Samples sample_offsets(const analysis::Job& job) {
  Samples samples;
  for (const auto& [id, aligned] : analysis::align(job)) {
    for (auto calls = aligned.calls.rbegin(); calls != aligned.calls.rend(); ++calls) {
      std::map<uint64_t, int64_t> ends;
      for (const auto& [rank, operation] : calls->second) {
        if (!ends_with_peers(*operation, aligned.group())) continue;
        int64_t& end = ends.try_emplace(rank->identity.node, INT64_MAX).first->second;
        end = std::min(end, operation->end_time);
      }
      for (const auto& [node, end] : ends) {
        const auto& [first, first_end] = *ends.begin();
        if (node == first || samples[first][node].size() == kMaxSamples) continue;
        samples[first][node].push_back(distance(end, first_end));
        samples[node][first].push_back(distance(first_end, end));
      }
    }
  }
  return samples;
}

int64_t median_of(std::vector<int64_t> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace

int64_t end_of_record(const Record& rank) {
  int64_t end = analysis::last_seen_time(rank);
  for (const Operation& operation : rank.operations)
    end = std::max({end, operation.start_time, operation.end_time});
  return end;
}

std::map<uint64_t, NodeClock> align_clocks(const analysis::Job& job, const Record& anchor) {
  std::map<uint64_t, NodeClock> clocks;
  if (anchor.is_imported()) {
    for (const Record& rank : job.ranks) clocks[rank.identity.node] = {0, "its host's wall clock"};
    return clocks;
  }
  Samples samples = sample_offsets(job);
  const auto spread_from = [&](const Record& rank, NodeClock clock) {
    if (!clocks.try_emplace(rank.identity.node, clock).second) return;
    const std::string_view basis = &rank == &anchor ? "aligned by common collectives" : clock.basis;
    std::vector<uint64_t> reached{rank.identity.node};
    for (size_t next = 0; next < reached.size(); ++next) {
      const int64_t offset = clocks[reached[next]].offset;
      for (const auto& [node, offsets] : samples[reached[next]]) {
        if (clocks.try_emplace(node, NodeClock{shifted(offset, median_of(offsets)), basis}).second)
          reached.push_back(node);
      }
    }
  };
  spread_from(anchor, {0, "the reference"});
  // With nothing in common, the records are only laid so that they end together.
  const int64_t end = end_of_record(anchor);
  for (const Record& rank : job.ranks)
    spread_from(rank, {distance(end_of_record(rank), end), kNotAligned});
  return clocks;
}

}  // namespace ranktrace::report
