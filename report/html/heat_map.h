// For each rank and each few steps, the share of the time in which the rank worked and did not
// wait.
#pragma once

#include "report/names.h"

namespace ranktrace::report {

struct HeatMap {
  struct Column {
    double start;  // In seconds, as is the next.
    double end;
    uint32_t first_step;  // From 1; 0 if the job has no optimizer.
    uint32_t last_step;
  };

  // Ranks beyond the room are put together with their neighbours, and the busiest of them is shown.
  struct Row {
    std::vector<int> ranks;
    bool is_culprit = false;
    std::vector<int> busy;  // In per cent, for each column.
  };

  std::vector<Column> columns;
  std::vector<Row> rows;
};

HeatMap map_heat(const Job& job, const Finding& finding);

}  // namespace ranktrace::report
