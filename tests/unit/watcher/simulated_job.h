// Real coordinators for a job of one rank on each node, in simulated time. Their tasks are played
// by a few lines that stand for the records, the rules and the announcer.
#pragma once

#include <deque>

#include "tests/unit/watcher/memory_exchange.h"
#include "watcher/nodes/coordinator/coordinator.h"

namespace ranktrace::watcher::nodes {

inline constexpr int64_t kSimulatedStall = 120 * timing::kSecond;

struct SimulatedRank {
  uint64_t position = 1;
  std::optional<int64_t> waiting_since;
  bool has_failed = false;
  bool is_last_in_log = false;
  bool has_wrong_numbers = false;  // No node can tell that by itself.
};

struct SimulatedNode {
  SimulatedNode(Medium& medium, const Setup& setup)
      : name(setup.node), exchange(medium, name), coordinator(setup, medium.now) {}

  int name;
  MemoryExchange exchange;
  Coordinator coordinator;
  SimulatedRank rank;
  bool is_alive = true;
  bool has_ended = false;
  int64_t busy_until = 0;
  std::vector<Event> results;

  Judgement judgement;
  std::string printed_verdict;
};

class SimulatedJob {
 public:
  struct Options {
    int nodes = 4;
    int world_size = 4;
    bool ends_job_on_hang = false;
    int64_t judging_time = 0;
    Faults faults;
  };

  struct Line {
    int node = 0;
    uint32_t term = 0;
    int64_t time = 0;
    std::string text;
  };

  explicit SimulatedJob(const Options& options) : medium(options.faults), options_(options) {
    for (int name = 0; name < options.nodes; ++name)
      nodes.emplace_back(medium, Setup{name, options.world_size, options.ends_job_on_hang});
  }

  [[nodiscard]] int64_t now() const { return medium.now; }

  // Each node ticks at its own phase, as often as a real watcher does.
  void run_for(int64_t duration) {
    constexpr int64_t kStep = 50 * timing::kMillisecond;
    for (const int64_t end = now() + duration; now() < end;) {
      medium.advance_to(now() + kStep);
      for (SimulatedNode& node : nodes) {
        if (!node.is_alive || now() < node.busy_until) continue;
        settle(node);
        const int64_t own_time = now() + node.name * kStep;
        if (node.has_ended || own_time % timing::kWatcherTick == 0) tick(node);
        if (!node.has_ended && own_time % timing::kReviewWhenQuiet == 0) review(node);
      }
    }
  }

  template <typename Condition>
  bool run_until(int64_t limit, Condition is_met) {
    for (const int64_t end = now() + limit; now() < end && !is_met();) run_for(1);
    return is_met();
  }

  bool run_until_printed(int64_t limit) {
    return run_until(limit, [&] { return !log.empty(); });
  }

  bool run_until_all_have_left(int64_t limit) {
    return run_until(limit, [&] {
      return std::all_of(nodes.begin(), nodes.end(), [](const SimulatedNode& node) {
        return !node.is_alive || node.coordinator.has_left();
      });
    });
  }

  void fail(int name) {
    nodes[name].rank.has_failed = true;
    tell(nodes[name], event::RankHeld{});
  }

  void end(int name) {
    SimulatedNode& node = nodes[name];
    // A real node looks once, and without company it speaks for itself.
    while (!node.coordinator.has_company())
      tell(node, event::CompanySought{node.exchange.has_other_node()});
    node.has_ended = true;
    tell(node, event::RanksEnded{.has_failure = node.rank.has_failed});
  }

  void cut_off(int name) { tell(nodes[name], event::CutOff{}); }

  void begin_waiting() {
    for (SimulatedNode& node : nodes) node.rank.waiting_since = now();
  }

  [[nodiscard]] std::vector<int> leaders() const {
    std::vector<int> names;
    for (const SimulatedNode& node : nodes) {
      if (node.is_alive && node.coordinator.is_leading()) names.push_back(node.name);
    }
    return names;
  }

  [[nodiscard]] std::vector<std::string> printed() const {
    std::vector<std::string> texts;
    for (const Line& line : log) texts.push_back(line.text);
    return texts;
  }

  Medium medium;
  std::deque<SimulatedNode> nodes;
  std::vector<Line> log;
  std::vector<task::Answer> answers_of_last_node;
  std::vector<Judgement> judgements;
  bool can_save = true;

 private:
  enum Kind { kHealthy, kFailure, kWrongNumbers, kDeadlock, kLostNode };

  struct Published {
    uint32_t round = 0;
    int64_t time = 0;
    bool is_final = false;
    SimulatedRank rank;
  };

  void tell(SimulatedNode& node, Event event) {
    node.results.push_back(std::move(event));
    settle(node);
  }

  void settle(SimulatedNode& node) {
    while (!node.results.empty() && now() >= node.busy_until) {
      const std::vector<Event> events = std::exchange(node.results, {});
      for (const Action& action : node.coordinator.step(now(), events)) {
        const auto* work = std::get_if<Task>(&action);
        auto result =
            work != nullptr ? play(node, *work) : perform(node.exchange, std::get<Request>(action));
        if (result) node.results.push_back(std::move(*result));
      }
    }
  }

  [[nodiscard]] std::vector<RankWait> waits_of(const SimulatedNode& node) const {
    if (!node.rank.waiting_since) return {};
    return {{node.name, node.rank.position, now() - *node.rank.waiting_since}};
  }

  void tick(SimulatedNode& node) {
    if (now() < node.busy_until) return;
    const int64_t quiet = now() - node.rank.waiting_since.value_or(now());
    tell(node, event::Tick{.ranks = {node.name},
                           .are_all_dead = node.has_ended,
                           .newest_quiet = quiet >= timing::kQuietRank ? quiet : 0});
  }

  void review(SimulatedNode& node) {
    if (now() < node.busy_until) return;
    tell(node, event::Reviewed{{.failure_count = node.rank.has_failed ? 1U : 0U,
                                .waits = waits_of(node),
                                .stall_time = kSimulatedStall}});
  }

  std::optional<Event> play(SimulatedNode& node, const Task& work) {
    if (const auto* introduce = std::get_if<task::Introduce>(&work))
      published_[node.name] = {introduce->round, now(), false, node.rank};
    if (const auto* answer = std::get_if<task::Answer>(&work)) {
      if (&node == &nodes.back()) answers_of_last_node.push_back(*answer);
      published_[node.name] = {answer->round, now(), false, node.rank};
      return event::Answered{answer->round, true, waits_of(node)};
    }
    if (const auto* save = std::get_if<task::SaveRecords>(&work)) {
      if (can_save) published_[node.name] = {save->round, now(), true, node.rank};
      return event::Saved{can_save};
    }
    if (const auto* print = std::get_if<task::PrintThroughRank>(&work)) say(node, print->verdict);
    if (const auto* start = std::get_if<task::StartLeading>(&work))
      node.printed_verdict = start->printed_verdict;
    if (const auto* judge = std::get_if<task::Judge>(&work)) {
      node.judgement = judgements.emplace_back(judge_round(judge->round));
      node.busy_until = now() + options_.judging_time;
      return event::Judged{node.judgement};
    }
    if (std::holds_alternative<task::WriteVerdict>(work))
      return event::VerdictWritten{node.printed_verdict = verdict_on(node.judgement)};
    if (std::holds_alternative<task::Announce>(work)) return event::Announced{announce(node)};
    if (std::holds_alternative<task::Conclude>(work)) return event::Concluded{announce(node)};
    if (std::holds_alternative<task::AnnounceAbort>(work)) say(node, "abort");
    return std::nullopt;
  }

  [[nodiscard]] Judgement judge_round(uint32_t round) const {
    Judgement found{.has_records = true, .stall_time = kSimulatedStall};
    std::vector<int> waiting;
    Positions positions;
    for (const auto& [name, answer] : published_) {
      const SimulatedRank& rank = answer.rank;
      if (!answer.is_final && answer.round < round) {
        found.has_silent_nodes = true;
        continue;
      }
      if (rank.has_failed) found.suspicion = {kFailure, {name}};
      if (rank.has_failed && rank.is_last_in_log) found.last_rank_in_log = name;
      if (rank.has_wrong_numbers) found.suspicion = {kWrongNumbers, {name}};
      found.has_failed_rank = found.has_failed_rank || rank.has_failed;
      if (!rank.waiting_since) continue;
      found.longest_wait = std::max(found.longest_wait, answer.time - *rank.waiting_since);
      waiting.push_back(name);
      positions.emplace_back(name, rank.position);
    }
    if (found.suspicion.is_finding()) {
      found.is_proved = found.has_failed_rank;
    } else if (waiting.size() == nodes.size()) {
      found.suspicion = {kDeadlock, waiting};
      found.cycle = positions;
      found.is_proved = found.is_hang = true;
    } else if (found.has_silent_nodes && found.longest_wait >= timing::kLostNode) {
      found.suspicion = {kLostNode};
      found.is_about_silent_nodes = found.is_about_long_wait = true;
    }
    return found;
  }

  static std::string verdict_on(const Judgement& judgement) {
    const Suspicion& suspicion = judgement.suspicion;
    switch (suspicion.kind) {
      case kFailure: return "rank " + std::to_string(suspicion.culprits.front()) + " failed";
      case kWrongNumbers: return "wrong numbers";
      case kDeadlock: return "deadlock";
      case kLostNode: return "lost node";
      default: return "";
    }
  }

  std::string announce(SimulatedNode& node) {
    const std::string verdict = verdict_on(node.judgement);
    if (!verdict.empty() && std::exchange(node.printed_verdict, verdict) != verdict)
      say(node, verdict);
    return node.printed_verdict;
  }

  void say(const SimulatedNode& node, const std::string& text) {
    log.push_back({node.name, node.coordinator.round().term, now(), text});
  }

  Options options_;
  std::map<int, Published> published_;
};

}  // namespace ranktrace::watcher::nodes
