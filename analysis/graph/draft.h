// A wait graph while it is being built, and the steps that give it its edges.
#pragma once

#include "analysis/graph/rank_work.h"

namespace ranktrace::analysis {

struct Draft {
  const Job& job;
  const RankSet& fallen;
  std::vector<RankWork> ranks;       // As in `Job::ranks`.
  std::vector<ActorId> first_other;  // Each rank's other threads start there; its streams follow.
  WaitGraph graph;

  [[nodiscard]] ActorId thread_id(size_t rank, size_t index) const {
    return first_other[rank] + index;
  }
  [[nodiscard]] ActorId stream_id(size_t rank, size_t index) const {
    return thread_id(rank, ranks[rank].other_threads.size()) + index;
  }

  // Whether the stream has not come to its oldest operation, as far as its own rank shows.
  [[nodiscard]] bool is_held_back(ActorId stream) const {
    const Actor& actor = graph.actors[stream];
    return actor.state != ActorState::blocked ||
           (!actor.needs.empty() && graph.needs[actor.needs.front()].is_within_rank);
  }

  void add_need_within_rank(ActorId actor, std::vector<ActorId> from) {
    graph.actors[actor].needs.push_back(graph.needs.size());
    graph.needs.push_back(
        {.mode = Need::Mode::any, .from = std::move(from), .is_within_rank = true});
  }
};

// In this order.
void link_streams_within_ranks(Draft& draft);
void link_ranks(Draft& draft);
void link_hosts_to_their_work(Draft& draft);

}  // namespace ranktrace::analysis
