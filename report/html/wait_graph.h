// Who waits for whom, with ranks that wait alike folded into one node.
#pragma once

#include <string>
#include <vector>

#include "report/verdict/rank_report.h"

namespace ranktrace::report {

struct WaitNode {
  std::vector<int> ranks;  // Empty for the node that stands for ranks without a record.
  std::string text;
  std::string site;
  bool is_culprit = false;
  bool is_waiting = false;
  bool is_in_cycle = false;  // Of the deadlock that was found.
};

struct WaitEdge {
  size_t from = 0;
  size_t to = 0;
  bool is_certain = false;  // Else another rank may end the wait as well.
};

struct WaitGraph {
  std::vector<WaitNode> nodes;  // Culprits first, then by their distance from those.
  std::vector<WaitEdge> edges;
  bool is_exact = true;  // Else an edge only says that some rank waits for some rank.
  size_t ranks_left_out = 0;
};

WaitGraph draw_waits(const Job& job, const Finding& finding, Sites& sites);

}  // namespace ranktrace::report
