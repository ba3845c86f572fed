// Follows waits to the actors at which they end.
#pragma once

#include "analysis/graph/wait_graph.h"

namespace ranktrace::analysis {

struct ChainEnd {
  ActorId actor = 0;
  ActorId waiter = 0;           // One of another rank that waits for the end's rank.
  bool is_sure = true;          // Else the waits may as well have nothing to do with it.
  bool has_posted = false;      // It has unfinished work, which leads nowhere else.
  bool is_held_by_gpu = false;  // A host that waits for work of its GPU that is no operation.
};

struct Chains {
  std::vector<ChainEnd> ends;            // One for each rank, in order.
  std::vector<ActorId> waiting;          // One for each rank. Those nearest to an end come first.
  std::vector<Gap> gaps;                 // Where a chain leaves the evidence.
  bool has_operation_under_way = false;  // Else every wait is for a GPU to come to an operation.
  int64_t duration = 0;
};

Chains follow_waits(const Job& job, const WaitGraph& graph, const std::vector<ActorId>& starts);

}  // namespace ranktrace::analysis
