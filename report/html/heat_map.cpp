#include "report/html/heat_map.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/slowness/waiting.h"
#include "common/clock.h"

namespace ranktrace::report {
namespace {

using analysis::Interval;
using analysis::WaitingCurve;

constexpr size_t kMostColumns = 40;
constexpr size_t kMostPlainRows = 32;
constexpr size_t kMostCulpritRows = 8;

// Each ends with a step, or else with an operation.
std::vector<Interval> cut_into_columns(const WaitingCurve& curve, Interval span) {
  const bool has_steps = curve.totals_at(span.end).training_steps > 1;
  std::vector<Interval> columns;
  double start = span.start;
  for (const double end : curve.ends_in(span)) {
    if (end - start < span.length() / kMostColumns ||
        (has_steps && curve.totals_at(end).training_steps == curve.totals_at(start).training_steps))
      continue;
    columns.push_back({std::exchange(start, end), end});
  }
  if (!columns.empty()) columns.back().end = span.end;
  return columns;
}

}  // namespace

HeatMap map_heat(const Job& job, const Finding& finding) {
  const auto waiting = waiting_of(job);
  if (!waiting) return {};
  const WaitingCurve& first = waiting->curves.front();
  const std::vector<Interval> columns = cut_into_columns(first, waiting->span);
  HeatMap map;
  for (const Interval column : columns) {
    const uint32_t last_step = first.totals_at(column.end).training_steps;
    map.columns.push_back({(column.start - waiting->span.start) / common::kSecond,
                           (column.end - waiting->span.start) / common::kSecond,
                           std::min(first.totals_at(column.start).training_steps + 1, last_step),
                           last_step});
  }
  const size_t ranks_of_row = (waiting->curves.size() + kMostPlainRows - 1) / kMostPlainRows;
  size_t culprit_rows = 0;
  for (const WaitingCurve& curve : waiting->curves) {
    const bool stands_alone =
        finding.blames(curve.rank().rank()) && culprit_rows++ < kMostCulpritRows;
    if (stands_alone || map.rows.empty() || map.rows.back().is_culprit ||
        map.rows.back().ranks.size() == ranks_of_row)
      map.rows.push_back({{}, stands_alone, std::vector<int>(columns.size())});
    HeatMap::Row& row = map.rows.back();
    row.ranks.push_back(curve.rank().rank());
    for (size_t index = 0; index < columns.size(); ++index) {
      const double busy =
          std::clamp(1 - curve.waited_in(columns[index]) / columns[index].length(), 0.0, 1.0);
      row.busy[index] = std::max(row.busy[index], static_cast<int>(std::lround(100 * busy)));
    }
  }
  return map;
}

}  // namespace ranktrace::report
