#include "report/html/wait_graph.h"

#include <algorithm>
#include <set>
#include <span>

#include "analysis/graph/waits.h"
#include "analysis/knowledge/evidence.h"
#include "report/html/cells.h"
#include "report/text/places.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using analysis::Need;
using analysis::Standing;
using analysis::Waits;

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

Need need_of_victim(const analysis::Job& job, const analysis::Record& victim,
                    const analysis::Operation& open, const std::vector<int>& culprits) {
  const int peer = analysis::global_peer(victim, open);
  const bool has_peer = open.channel() > record::Channel::collective && peer >= 0;
  Need need;
  for (const int other : has_peer ? std::span(&peer, 1) : std::span(culprits)) {
    const analysis::Record* rank = job.find(other);
    if (rank != nullptr && analysis::waits_for(victim, open, *rank))
      need.ranks.push_back(rank - job.ranks.data());
  }
  return need;
}

// Waits are taken at a node's first failure, and some victims reached their operation only later.
void add_victims(const analysis::Job& job, const Verdict& verdict, Waits& waits) {
  std::map<std::tuple<uint64_t, record::Channel, uint64_t, int>, size_t> known;
  for (const Bystanders& victims : verdict.bystanders) {
    if (!victims.waited_for_culprit) continue;
    for (const int victim : victims.ranks) {
      Standing& standing = waits.standings[job.find(victim) - job.ranks.data()];
      const analysis::Operation* open = analysis::open_operation(*standing.rank);
      if (!standing.needs.empty() || open == nullptr) continue;
      const auto [need, is_new] = known.try_emplace(
          {open->group, open->channel(), open->sequence, open->tag.peer}, waits.needs.size());
      if (is_new)
        waits.needs.push_back(need_of_victim(job, *standing.rank, *open, verdict.culprits));
      standing.stance = analysis::Stance::blocked;
      standing.operation = open;
      standing.needs = {need->second};
    }
  }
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
  Grapher(const analysis::Finding& finding, const Waits& waits, Sites& sites)
      : finding_(finding), waits_(waits), sites_(sites), needed_by_(waits.standings.size()) {
    for (const analysis::Side& side : finding.sides) {
      if (finding.kind == analysis::Kind::deadlock)
        cycle_.insert(side.ranks.begin(), side.ranks.end());
    }
    for (size_t need = 0; need < waits.needs.size(); ++need) {
      for (const size_t rank : waits.needs[need].ranks) needed_by_[rank].push_back(need);
    }
    for (size_t index = 0; index < waits.standings.size(); ++index) {
      const Standing& standing = waits.standings[index];
      if (standing.waits() || !needed_by_[index].empty() || finding.blames(standing.rank->rank()))
        drawn_.push_back(index);
    }
  }

  WaitGraph build() {
    Partition partition = partition_by(drawn_.size(), [&](size_t index) {
      return std::tuple(look_of(index, true), standing_of(index).needs, needed_by_[drawn_[index]]);
    });
    WaitGraph graph{.is_exact = partition.count <= kMaxNodes};
    if (!graph.is_exact) partition = fold();
    add_nodes(partition, graph);
    add_edges(partition, graph);
    size_t witness = SIZE_MAX;
    for (size_t index = 0; index < drawn_.size(); ++index) {
      if (standing_of(index).rank == finding_.witness) witness = partition.node_of[index];
    }
    keep_nearest(graph, witness);
    return graph;
  }

 private:
  using Look = std::tuple<std::string, std::string, bool, bool>;

  [[nodiscard]] const Standing& standing_of(size_t index) const {
    return waits_.standings[drawn_[index]];
  }

  [[nodiscard]] WaitNode node_of(size_t index, bool is_exact) const {
    const Standing& standing = standing_of(index);
    const analysis::Record& rank = *standing.rank;
    WaitNode node{.is_culprit = finding_.blames(rank.rank()),
                  .is_waiting = standing.waits() && !standing.is_stopped,
                  .is_in_cycle = cycle_.contains(rank.rank())};
    if (!node.is_waiting) {
      const bool is_plain = !is_exact && analysis::fate_of(rank) == analysis::Fate::running &&
                            !standing.is_stopped && standing.stance == analysis::Stance::outside;
      node.text = is_plain ? "outside any operation" : describe_idle(standing);
      // The launcher stopped it only afterwards.
      if (standing.stance == analysis::Stance::outside && !standing.is_stopped &&
          analysis::fate_of(rank) == analysis::Fate::stopped)
        node.text = "outside any operation, until the job was stopped";
      return node;
    }
    const analysis::Operation& operation = *standing.operation;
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
        for (const size_t need : standing_of(index).needs)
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
      node.ranks.push_back(standing_of(index).rank->rank());
      if (node.text != own.text) node.text = node_of(index, false).text;
    }
  }

  void add_edges(const Partition& partition, WaitGraph& graph) const {
    const auto targets = targets_of(partition);
    const size_t unknown = graph.nodes.size();
    std::set<std::tuple<size_t, size_t, bool>> followed;
    std::map<std::pair<size_t, size_t>, bool> edges;
    for (size_t index = 0; index < drawn_.size(); ++index) {
      const Standing& standing = standing_of(index);
      const size_t from = partition.node_of[index];
      for (const size_t number : standing.needs) {
        const Need& need = waits_.needs[number];
        const bool is_certain = standing.needs.size() == 1 && !need.is_vague &&
                                (!need.is_met_by_any || need.ranks.size() == 1);
        if (!followed.emplace(from, number, is_certain).second) continue;
        for (const size_t to : targets[number]) edges[{from, to}] |= is_certain;
        if (!need.has_unknown_rank) continue;
        edges.try_emplace({from, unknown}, false);
        graph.nodes.resize(unknown + 1, {.text = "their records are missing or incomplete"});
      }
    }
    for (const auto& [ends, is_certain] : edges)
      graph.edges.push_back({ends.first, ends.second, is_certain});
  }

  const analysis::Finding& finding_;
  const Waits& waits_;
  Sites& sites_;
  std::vector<std::vector<size_t>> needed_by_;  // For each rank, the needs that lack it.
  std::vector<size_t> drawn_;                   // Indices of standings.
  std::set<int> cycle_;
};

}  // namespace

WaitGraph graph_waits(const analysis::Job& job, const analysis::Finding& finding,
                      const Verdict& verdict, Sites& sites) {
  Waits waits = analysis::find_waits(job);
  add_victims(job, verdict, waits);
  return Grapher(finding, waits, sites).build();
}

}  // namespace ranktrace::report
