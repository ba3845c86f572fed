// Ranks that wait in the same way, as a finding names them.
#pragma once

#include "analysis/graph/wait_graph.h"

namespace ranktrace::analysis {

struct Wait {
  RankSet ranks;
  RankSet awaited;
  const Record* rank = nullptr;  // One of them, with its operation and the call in which it waits.
  const Operation* operation = nullptr;
  const Operation* place = nullptr;
  bool has_not_started = false;  // Their GPUs have not come to the operation.
  size_t sibling_groups = 0;     // Other groups of that name, in which the rest of them wait.
};

// In the order of each one's first actor.
std::vector<Wait> fold_waits(const WaitGraph& graph, std::span<const ActorId> actors);

// In a large job one wait repeats in many groups of the same name. These become one, except where
// they wait for a culprit.
std::vector<Wait> fold_sibling_groups(std::vector<Wait> waits, const RankSet& culprits);

}  // namespace ranktrace::analysis
