// An exchange in memory, whose calls may fail and whose writes may show late.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <random>

#include "common/timing.h"
#include "watcher/nodes/exchange/exchange.h"

namespace ranktrace::watcher::nodes {

struct Faults {
  unsigned seed = 0;
  int loss_percent = 0;
  int64_t longest_delay = 0;
};

// What the nodes of one job share.
struct Medium {
  explicit Medium(const Faults& wanted) : faults(wanted), random(wanted.seed) {}

  void advance_to(int64_t time) {
    now = time;
    for (; !on_the_way.empty() && on_the_way.begin()->first <= now;
         on_the_way.erase(on_the_way.begin()))
      on_the_way.begin()->second();
  }

  Faults faults;
  std::mt19937_64 random;
  int64_t now = 0;
  std::multimap<int64_t, std::function<void()>> on_the_way;

  std::optional<Round> round;
  std::map<int, Attendance> attendance;
  std::optional<Alarm> alarm;
  std::map<uint32_t, int> winners;  // By term.
  bool is_closed = false;
};

class MemoryExchange final : public Exchange {
 public:
  MemoryExchange(Medium& medium, int node) : medium_(medium), node_(node) {}

  std::optional<Round> read_round() override { return can_read() ? medium_.round : std::nullopt; }

  std::optional<News> read_news() override {
    if (!can_read()) return std::nullopt;
    return News{medium_.alarm, medium_.winners.empty() ? 0 : medium_.winners.rbegin()->first};
  }

  std::optional<std::vector<Attendance>> read_attendance() override {
    if (!can_read()) return std::nullopt;
    std::vector<Attendance> nodes;
    for (const auto& [node, attendance] : medium_.attendance) nodes.push_back(attendance);
    return nodes;
  }

  std::optional<bool> has_other_node() override {
    if (!can_read()) return std::nullopt;
    return medium_.attendance.size() > medium_.attendance.count(node_);
  }

  bool claim_term(uint32_t term) override {
    ++writes;
    return gets_through() && medium_.winners.try_emplace(term, node_).second;
  }

  bool write_round(const Round& round) override {
    return send([this, round] { medium_.round = round; });
  }
  bool attend(const Attendance& attendance) override {
    return send([this, attendance] { medium_.attendance[node_] = attendance; });
  }
  bool raise(Alarm alarm) override {
    return send([this, alarm] { medium_.alarm = std::max(medium_.alarm.value_or(alarm), alarm); });
  }
  void clear_alarms() override {
    send([this] { medium_.alarm.reset(); });
  }
  void keep_alive() override {
    send([] {});
  }
  void close() override {
    send([this] { medium_.is_closed = true; });
  }

  int reads = 0;
  int writes = 0;
  bool is_cut_off = false;

 private:
  bool gets_through() {
    return !is_cut_off && static_cast<int>(medium_.random() % 100) >= medium_.faults.loss_percent;
  }

  bool can_read() {
    ++reads;
    return gets_through();
  }

  // One node's writes show in the order in which it made them.
  bool send(std::function<void()> change) {
    ++writes;
    if (!gets_through()) return false;
    const auto delay = static_cast<int64_t>(medium_.random() % (medium_.faults.longest_delay + 1));
    last_arrival_ = std::max(last_arrival_, medium_.now + delay);
    medium_.on_the_way.emplace(last_arrival_, std::move(change));
    medium_.advance_to(medium_.now);
    return true;
  }

  Medium& medium_;
  int node_;
  int64_t last_arrival_ = 0;
};

}  // namespace ranktrace::watcher::nodes
