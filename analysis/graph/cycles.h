// Waits that can never end, because they lead round to themselves.
#pragma once

#include <functional>

#include "analysis/graph/wait_graph.h"

namespace ranktrace::analysis {

// The actors on such cycles, in order. One for which `is_bound` is false may move by itself.
std::vector<ActorId> find_cycles(const WaitGraph& graph,
                                 const std::function<bool(const Actor&)>& is_bound);

}  // namespace ranktrace::analysis
