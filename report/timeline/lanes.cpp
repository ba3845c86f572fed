#include "report/timeline/lanes.h"

#include <algorithm>

namespace ranktrace::report {

std::vector<Slice> lay_out(std::span<const analysis::Operation> operations, int64_t end_of_record) {
  std::vector<Slice> slices;
  slices.reserve(operations.size());
  for (const analysis::Operation& operation : operations) {
    const int64_t end =
        operation.state < record::State::completed ? end_of_record : operation.end_time;
    slices.push_back({&operation, operation.start_time, std::max(end, operation.start_time)});
  }
  std::stable_sort(slices.begin(), slices.end(),
                   [](const Slice& left, const Slice& right) { return left.start < right.start; });

  std::vector<std::vector<const Slice*>> lanes;  // The slices that are open, outermost first.
  for (Slice& slice : slices) {
    for (auto& open : lanes) {
      while (!open.empty() && open.back()->end <= slice.start) open.pop_back();
    }
    auto lane = std::find_if(lanes.begin(), lanes.end(), [&](const auto& open) {
      return !open.empty() && open.back()->operation->number == slice.operation->parent &&
             open.back()->end >= slice.end;
    });
    if (lane == lanes.end())
      lane =
          std::find_if(lanes.begin(), lanes.end(), [](const auto& open) { return open.empty(); });
    slice.lane = lane - lanes.begin();
    if (lane == lanes.end()) lanes.emplace_back();
    lanes[slice.lane].push_back(&slice);
  }
  return slices;
}

}  // namespace ranktrace::report
