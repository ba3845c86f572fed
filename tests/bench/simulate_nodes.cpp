// A hang of a generated job, with a real coordinator for each node and a real store.
//   simulate_nodes STORE FOLDER RANKS
// Node 0 does all that a leading watcher does. The others take turns on one thread and one
// connection, and send summaries that were made beforehand. Prints its figures as JSON.
#include <fmt/format.h>

#include <atomic>
#include <deque>
#include <thread>

#include "analysis/rules/diagnose.h"
#include "report/text/report_text.h"
#include "watcher/nodes/coordinator/coordinator.h"
#include "watcher/nodes/judgement.h"
#include "watcher/nodes/venues/store_venue.h"

namespace ranktrace::watcher::nodes {
namespace {

constexpr int kRanksOfNode = 8;
constexpr uint32_t kAnswersAnyRound = 1000;

// When the ranks stopped; 0 while they work.
std::atomic<int64_t> hang_start = 0;

struct Node {
  Node(TcpStore& store, const Seat& seat)
      : venue(store, seat, ""), coordinator({seat.node, seat.world_size}, common::now()) {
    for (int rank = seat.node; rank < seat.node + kRanksOfNode; ++rank) ranks.push_back(rank);
  }

  void tell(Event event) {
    for (std::vector<Event> results{std::move(event)}; !results.empty();) {
      const std::vector<Event> events = std::exchange(results, {});
      for (const Action& action : coordinator.step(common::now(), events)) {
        const auto* task = std::get_if<Task>(&action);
        auto result =
            task != nullptr ? play(*task) : perform(venue.exchange(), std::get<Request>(action));
        if (result) results.push_back(std::move(*result));
      }
    }
  }

  [[nodiscard]] std::vector<RankWait> waits() const {
    return {{ranks.front(), 1, common::now() - hang_start}};
  }

  void tick() {
    const int64_t quiet = hang_start == 0 ? 0 : common::now() - hang_start;
    tell(event::Tick{.ranks = ranks, .newest_quiet = quiet < timing::kQuietRank ? 0 : quiet});
    if (quiet >= timing::kQuietRank)
      tell(event::Reviewed{{.waits = waits(), .stall_time = timing::kMinute}});
  }

  std::optional<Event> play(const Task& work) {
    if (const auto* answer = std::get_if<task::Answer>(&work)) {
      const bool is_sent = venue.send(answer->with_whole_records ? whole : recent);
      return event::Answered{answer->round, is_sent, waits()};
    }
    if (const auto* judge = std::get_if<task::Judge>(&work)) {
      ++judgements;
      finding = {};
      job = {};
      job = venue.gather(judge->round, nullptr);
      finding = diagnose(job, limits_for(job));
      return event::Judged{summarize_job(job, finding)};
    }
    if (!std::holds_alternative<task::Announce>(work) || !finding.is_proved()) return std::nullopt;
    analysis::Symbolizer symbolizer(true);
    verdict = report::render_headline(report::make_verdict(job, finding, symbolizer)).plain();
    return event::Announced{verdict};
  }

  StoreVenue venue;
  Coordinator coordinator;
  std::vector<int> ranks;
  std::string recent;
  std::string whole;

  analysis::Job job;
  analysis::Diagnosis finding;
  std::string verdict;
  int judgements = 0;
};

void summarize_every_other(std::deque<Node>& nodes, size_t first, const std::string& folder,
                           uint64_t meeting) {
  for (size_t index = first; index < nodes.size(); index += 2) {
    std::vector<std::string> paths;
    for (const int rank : nodes[index].ranks)
      paths.push_back(fmt::format("{}/rank-{}.rec", folder, rank));
    nodes[index].recent = summarize(paths, analysis::Extent::recent, {meeting, kAnswersAnyRound});
    nodes[index].whole = summarize(paths, analysis::Extent::whole, {meeting, kAnswersAnyRound});
  }
}

template <typename Work, typename Condition>
void tick_until(Condition is_over, Work work) {
  while (!is_over()) {
    const auto next =
        std::chrono::steady_clock::now() + std::chrono::nanoseconds(timing::kWatcherTick);
    work();
    std::this_thread::sleep_until(next);
  }
}

int simulate(const std::string& address, const std::string& folder, int world_size) {
  TcpStore of_leader(address);
  TcpStore of_others(address);
  std::deque<Node> nodes;
  uint64_t meeting = 0;
  for (int name = 0; name < world_size; name += kRanksOfNode) {
    TcpStore& store = name == 0 ? of_leader : of_others;
    const auto seat = take_seat(store, name, world_size, name + 1, 0);
    if (!seat) return std::fputs("the store does not answer\n", stderr), 1;
    meeting = seat->meeting;
    nodes.emplace_back(store, *seat).tick();
  }
  std::thread helper(summarize_every_other, std::ref(nodes), 1, folder, meeting);
  summarize_every_other(nodes, 0, folder, meeting);
  helper.join();

  const auto traffic = [&] {
    const TcpStore::Traffic &one = of_leader.traffic(), &other = of_others.traffic();
    return std::pair(one.requests + other.requests,
                     one.bytes_sent + one.bytes_received + other.bytes_sent + other.bytes_received);
  };
  const auto run_until = [&](auto is_over) {
    std::atomic<bool> has_ended = false;
    std::jthread others([&] {
      tick_until([&] { return has_ended.load(); },
                 [&] {
                   for (size_t index = 1; index < nodes.size() && !has_ended; ++index)
                     nodes[index].tick();
                 });
    });
    tick_until(is_over, [&] { nodes.front().tick(); });
    has_ended = true;
  };

  const auto at_start = traffic();
  const int64_t start = common::now();
  run_until([&] { return common::now() - start >= timing::kListenWhenIdle; });
  const auto at_hang = traffic();
  hang_start = common::now();
  const Node& leader = nodes.front();
  run_until(
      [&] { return !leader.verdict.empty() || common::now() - hang_start > 2 * timing::kMinute; });
  const auto seconds = [](int64_t span) { return static_cast<double>(span) / timing::kSecond; };
  fmt::print(
      "{}{{\"idle_requests_per_second\": {}, \"requests\": {}, \"bytes\": {}, \"seconds\": {}, "
      "\"judgements\": {}, \"ranks\": {}, \"recent_bytes\": {}, \"whole_bytes\": {}}}\n",
      leader.verdict,
      static_cast<double>(at_hang.first - at_start.first) / seconds(hang_start - start),
      traffic().first - at_hang.first, traffic().second - at_hang.second,
      seconds(common::now() - hang_start), leader.judgements, leader.job.ranks.size(),
      nodes.back().recent.size(), nodes.back().whole.size());
  return 0;
}

}  // namespace
}  // namespace ranktrace::watcher::nodes

int main(int count, char** words) {
  if (count != 4) return std::fputs("usage: see the top of simulate_nodes.cpp\n", stderr), 2;
  return ranktrace::watcher::nodes::simulate(words[1], words[2], std::atoi(words[3]));
}
