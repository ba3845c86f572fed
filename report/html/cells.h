// One call as a cell of a map, and ranks with equal cells as one row.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/verdict/rank_report.h"

namespace ranktrace::report {

// The page's script knows these by their names.
enum class CellState {
  completed,
  unfinished,
  failed,
  unseen,     // The call returned, and the end of its work is not recorded.
  absent,     // The rank's count says that it has not made the call.
  forgotten,  // It has, before the operations that were read.
  unknown,
  blank,
};

struct Cell {
  CellState state = CellState::blank;
  std::string name;
  std::string arguments;
  std::string site;
  std::string mark;  // What the finding says about this call.
  std::optional<int64_t> step;
  int64_t shortest = -1;  // Of the row's durations; -1 if none is known.
  int64_t longest = -1;
};

struct Row {
  std::vector<int> ranks;
  bool is_culprit = false;
  std::string fate;
  std::vector<Cell> cells;
};

std::string_view name_of(CellState state);

// Leaves `mark` empty.
Cell cell_of(const analysis::Record& rank, const analysis::Operation& operation, Sites& sites);

// "to rank +1": the same for all ranks of a ring or a pipeline. Empty if there is no known peer.
std::string name_relative_peer(const analysis::Record& rank, const analysis::Operation& operation);

class Rows {
 public:
  // Joins the row that differs from this one in nothing but durations, if there is one.
  void add(Row row);

  // Culprits first, then the larger rows.
  std::vector<Row> take();

 private:
  std::vector<Row> rows_;
  std::map<std::string, size_t> by_content_;
};

}  // namespace ranktrace::report
