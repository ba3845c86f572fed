#include "report/html/wait_graph.h"

#include <algorithm>
#include <set>
#include <span>

#include "analysis/graph/wait_graph.h"
#include "analysis/knowledge/evidence.h"
#include "report/html/cells.h"
#include "report/text/places.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using analysis::Actor;
using analysis::Need;

constexpr size_t kMaxNodes = 12;

// A node's number for each rank that is drawn.
struct Partition {
  std::vector<size_t> node_of;
  size_t count = 0;
};

template <typename KeyOf>
Partition partition_by(size_t size, KeyOf key_of) {
  std::map<decltype(key_of(0)), size_t> nodes;
  Partition partition;
  for (size_t index = 0; index < size; ++index)
    partition.node_of.push_back(nodes.try_emplace(key_of(index), nodes.size()).first->second);
  partition.count = nodes.size();
  return partition;
}

// Keeps the nodes that are nearest to the culprits, or else to the witness's node.
void keep_nearest(WaitGraph& graph, size_t witness) {
  std::vector<std::vector<size_t>> neighbors(graph.nodes.size());
  for (const WaitEdge& edge : graph.edges) neighbors[edge.to].push_back(edge.from);
  for (const WaitEdge& edge : graph.edges) neighbors[edge.from].push_back(edge.to);
  std::vector<size_t> order;
  std::vector<size_t> position(graph.nodes.size(), SIZE_MAX);
  const auto visit = [&](size_t node) {
    if (node >= position.size() || position[node] != SIZE_MAX) return;
    position[node] = order.size();
    order.push_back(node);
  };
  visit(witness);
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    if (graph.nodes[node].is_culprit) visit(node);
  }
  for (size_t next = 0, spare = 0; next < graph.nodes.size(); ++next) {
    while (next == order.size()) visit(spare++);
    for (const size_t neighbor : neighbors[order[next]]) visit(neighbor);
  }

  WaitGraph kept{.is_exact = graph.is_exact};
  for (const size_t node : order) {
    if (kept.nodes.size() < kMaxNodes) {
      kept.nodes.push_back(std::move(graph.nodes[node]));
    } else {
      kept.ranks_left_out += graph.nodes[node].ranks.size();
    }
  }
  for (const WaitEdge& edge : graph.edges) {
    if (std::max(position[edge.from], position[edge.to]) < kMaxNodes)
      kept.edges.push_back({position[edge.from], position[edge.to], edge.is_certain});
  }
  graph = std::move(kept);
}

class Grapher {
 public:
  Grapher(const Finding& finding, const analysis::WaitGraph& waits, Sites& sites)
      : finding_(finding), waits_(waits), sites_(sites), needed_by_(waits.rank_count) {
    for (const analysis::Wait& wait : finding.waits) {
      if (finding.kind == Kind::deadlock) cycle_.insert(wait.ranks.begin(), wait.ranks.end());
    }
    std::set<size_t> shown_needs;
    for (size_t rank = 0; rank < waits.rank_count; ++rank) {
      Actor& front = fronts_.emplace_back(waits.actors[waits.front_of(rank)]);
      std::erase_if(front.needs, [&](size_t need) { return waits.needs[need].is_within_rank; });
      shown_needs.insert(front.needs.begin(), front.needs.end());
    }
    for (const size_t need : shown_needs) {
      for (const size_t actor : waits.needs[need].from)
        needed_by_[waits.leader_of(actor)].push_back(need);
    }
    for (size_t index = 0; index < fronts_.size(); ++index) {
      const Actor& front = fronts_[index];
      if (front.waits() || !needed_by_[index].empty() || finding.blames(front.rank->rank()))
        drawn_.push_back(index);
    }
  }

  WaitGraph build() {
    Partition partition = partition_by(drawn_.size(), [&](size_t index) {
      return std::tuple(look_of(index, true), front_of(index).needs, needed_by_[drawn_[index]]);
    });
    WaitGraph graph{.is_exact = partition.count <= kMaxNodes};
    if (!graph.is_exact) partition = fold();
    add_nodes(partition, graph);
    add_edges(partition, graph);
    size_t witness = SIZE_MAX;
    for (size_t index = 0; index < drawn_.size(); ++index) {
      if (front_of(index).rank == finding_.witness) witness = partition.node_of[index];
    }
    keep_nearest(graph, witness);
    return graph;
  }

 private:
  using Look = std::tuple<std::string, std::string, bool, bool>;

  [[nodiscard]] const Actor& front_of(size_t index) const { return fronts_[drawn_[index]]; }

  [[nodiscard]] WaitNode node_of(size_t index, bool is_exact) const {
    const Actor& front = front_of(index);
    const analysis::Record& rank = *front.rank;
    WaitNode node{.is_culprit = finding_.blames(rank.rank()),
                  .is_waiting = front.waits() && !front.is_stopped,
                  .is_in_cycle = cycle_.contains(rank.rank())};
    if (!node.is_waiting && front.is_stream) {
      node.text = "its GPU does not get past " + name_operation(rank, *front.operation);
      return node;
    }
    if (!node.is_waiting) {
      const bool is_plain = !is_exact && analysis::fate_of(rank) == analysis::Fate::running &&
                            !front.is_stopped && front.state == analysis::ActorState::running;
      node.text = is_plain ? "outside any operation" : describe_idle(front);
      // The launcher stopped it only afterwards.
      if (front.state == analysis::ActorState::running && !front.is_stopped &&
          analysis::fate_of(rank) == analysis::Fate::stopped)
        node.text = "outside any operation, until the job was stopped";
      return node;
    }
    const analysis::Operation& operation = *front.operation;
    node.text = "in " + (is_exact ? name_operation(rank, operation) : name_call(operation));
    if (const auto& site = sites_.of(rank, analysis::place_of_wait(rank, operation)))
      node.site = name_location(*site);
    return node;
  }

  [[nodiscard]] Look look_of(size_t index, bool is_exact) const {
    const WaitNode node = node_of(index, is_exact);
    return {node.text, node.site, node.is_culprit, node.is_in_cycle};
  }

  // For each need, the nodes of the ranks that it lacks.
  [[nodiscard]] std::vector<std::set<size_t>> targets_of(const Partition& partition) const {
    std::vector<std::set<size_t>> targets(waits_.needs.size());
    for (size_t index = 0; index < drawn_.size(); ++index) {
      for (const size_t need : needed_by_[drawn_[index]])
        targets[need].insert(partition.node_of[index]);
    }
    return targets;
  }

  // Ranks that look alike, split by the nodes that they wait for for as long as the result fits.
  [[nodiscard]] Partition fold() const {
    Partition partition =
        partition_by(drawn_.size(), [&](size_t index) { return look_of(index, false); });
    while (partition.count < kMaxNodes) {
      const auto targets = targets_of(partition);
      Partition finer = partition_by(drawn_.size(), [&](size_t index) {
        std::set<size_t> awaited;
        for (const size_t need : front_of(index).needs)
          awaited.insert(targets[need].begin(), targets[need].end());
        return std::pair(partition.node_of[index], awaited);
      });
      if (finer.count == partition.count || finer.count > kMaxNodes) break;
      partition = std::move(finer);
    }
    return partition;
  }

  void add_nodes(const Partition& partition, WaitGraph& graph) const {
    for (size_t index = 0; index < drawn_.size(); ++index) {
      WaitNode own = node_of(index, true);
      if (partition.node_of[index] == graph.nodes.size()) graph.nodes.push_back(own);
      WaitNode& node = graph.nodes[partition.node_of[index]];
      node.ranks.push_back(front_of(index).rank->rank());
      if (node.text != own.text) node.text = node_of(index, false).text;
    }
  }

  void add_edges(const Partition& partition, WaitGraph& graph) const {
    const auto targets = targets_of(partition);
    const size_t unknown = graph.nodes.size();
    std::set<std::tuple<size_t, size_t, bool>> followed;
    std::map<std::pair<size_t, size_t>, bool> edges;
    for (size_t index = 0; index < drawn_.size(); ++index) {
      const Actor& front = front_of(index);
      const size_t from = partition.node_of[index];
      for (const size_t number : front.needs) {
        const Need& need = waits_.needs[number];
        const bool is_certain = front.needs.size() == 1 && !need.is_vague &&
                                (need.mode == Need::Mode::all || need.from.size() == 1);
        if (!followed.emplace(from, number, is_certain).second) continue;
        for (const size_t to : targets[number]) edges[{from, to}] |= is_certain;
        if (need.gaps.empty()) continue;
        edges.try_emplace({from, unknown}, false);
        graph.nodes.resize(unknown + 1, {.text = "their records are missing or incomplete"});
      }
    }
    for (const auto& [ends, is_certain] : edges)
      graph.edges.push_back({ends.first, ends.second, is_certain});
  }

  const analysis::Finding& finding_;
  const analysis::WaitGraph& waits_;
  Sites& sites_;
  std::vector<std::vector<size_t>> needed_by_;  // For each rank, the needs that lack it.
  std::vector<size_t> drawn_;                   // Indices of ranks.
  std::vector<Actor> fronts_;  // For each rank, the thread or stream that shows its wait.
  std::set<int> cycle_;
};

}  // namespace

WaitGraph draw_waits(const Job& job, const Finding& finding, Sites& sites) {
  // After a rank's failure, some victims reach their operation only later.
  const bool is_hang =
      !finding.waits.empty() || finding.culprits.empty() || finding.kind == Kind::straggler;
  const analysis::WaitGraph waits =
      is_hang ? analysis::graph_waits(job) : analysis::graph_aftermath(job, finding.culprits);
  return Grapher(finding, waits, sites).build();
}

}  // namespace ranktrace::report
