#include "analysis/graph/draft.h"
#include "analysis/graph/moments.h"

namespace ranktrace::analysis {
namespace {

template <typename Read>
WaitGraph build_graph(const Job& job, const RankSet& fallen, Read read) {
  Draft draft{job, fallen};
  auto& actors = draft.graph.actors;
  draft.graph.rank_count = job.ranks.size();
  draft.graph.shows_durations = !job.declares(Gap::Why::duration_unknown);
  draft.ranks.reserve(job.ranks.size());
  actors.reserve(job.ranks.size());
  for (const Record& rank : job.ranks)
    actors.push_back(draft.ranks.emplace_back(read(rank)).leader.actor);
  for (const RankWork& rank : draft.ranks) {
    draft.first_other.push_back(actors.size());
    for (const Work& thread : rank.other_threads) actors.push_back(thread.actor);
    for (const Work& stream : rank.streams) actors.push_back(stream.actor);
  }
  link_streams_within_ranks(draft);
  link_ranks(draft);
  link_hosts_to_their_work(draft);
  return std::move(draft.graph);
}

}  // namespace

WaitGraph graph_waits(const Job& job) {
  const auto trouble_by_node = first_trouble_by_node(job);
  return build_graph(job, {}, [&](const Record& rank) {
    const auto trouble = trouble_by_node.find(rank.identity.node);
    return work_at(rank, trouble == trouble_by_node.end() ? rank.copy_time : trouble->second);
  });
}

WaitGraph graph_aftermath(const Job& job, const RankSet& fallen) {
  return build_graph(job, fallen, last_work);
}

}  // namespace ranktrace::analysis
