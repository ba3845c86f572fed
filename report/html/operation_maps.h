// Ranks by operations, around the place where the ranks part.
#pragma once

#include "report/html/cells.h"

namespace ranktrace::report {

struct Column {
  uint64_t sequence = 0;
  std::string mark;  // Why the map is centred here; mostly empty.
};

// The collectives of one group, aligned by sequence number.
struct GroupMap {
  std::string title;
  int size = 0;
  bool is_of_setups = false;  // Of the calls that make groups, which are counted apart.
  std::vector<Column> columns;
  std::vector<Row> rows;
};

struct OperationMaps {
  std::vector<GroupMap> groups;  // The one that says most comes first.
  size_t group_count = 0;        // Of all that could have had a map.

  // Each rank's last calls in its own order. Empty if the groups' maps show them all.
  std::vector<Row> last_calls;
  bool leads_with_last_calls = false;  // The trouble is in no group's map.
};

OperationMaps map_operations(const analysis::Job& job, const analysis::Finding& finding,
                             Sites& sites);

}  // namespace ranktrace::report
