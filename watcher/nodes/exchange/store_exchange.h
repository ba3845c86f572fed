// The exchange through the job's TCPStore. Anybody who reaches the store can read and write it.
//
//   /ranktrace-1/WORLD_SIZE/
//     attempt              the number of the latest; the store outlives an elastic restart
//     summary/PARITY/N     a node's latest answer; an attempt overwrites those of the last but one
//     ATTEMPT/
//       node/N             a second watcher with this name belongs to the next attempt
//       closed             so does any that comes after a node has ended
//       first, second      the first node's word, and a sign that it is not alone
//       nodes, ended       lists of nodes
//       answers/R          a list of nodes, each with a round that it has answered (R modulo 4)
//       round, term, alarm-..., outcome
#pragma once

#include "watcher/nodes/exchange/exchange.h"
#include "watcher/nodes/exchange/tcp_store.h"

namespace ranktrace::watcher::nodes {

// A node's place in one attempt.
struct Seat {
  int node = 0;
  int world_size = 0;
  uint32_t attempt = 0;
  uint64_t meeting = 0;
  bool is_first = false;
  bool shares_folder_with_first = false;

  [[nodiscard]] std::string key(std::string_view name) const;
  [[nodiscard]] std::string summary_key(int of_node) const;
};

// `watcher` tells this one from all others. `folder` is the id of its meeting in RANKTRACE_DIR, or
// 0. Nothing if the store does not answer.
std::optional<Seat> take_seat(TcpStore& store, int node, int world_size, uint64_t watcher,
                              uint64_t folder);

class StoreExchange final : public Exchange {
 public:
  StoreExchange(TcpStore& store, const Seat& seat) : store_(store), seat_(seat) {}

  std::optional<Round> read_round() override;
  std::optional<News> read_news() override;
  std::optional<std::vector<Attendance>> read_attendance() override;
  std::optional<bool> has_other_node() override;
  bool claim_term(uint32_t term) override;
  bool write_round(const Round& round) override;
  bool attend(const Attendance& attendance) override;
  bool raise(Alarm alarm) override;
  void clear_alarms() override;
  void keep_alive() override {}
  void close() override;

  // It tells only of the answers to this round.
  std::optional<std::vector<Attendance>> read_attendance(uint32_t round, int64_t patience);

 private:
  [[nodiscard]] std::string answers_key(uint32_t round) const;
  [[nodiscard]] std::string alarm_key(Alarm alarm) const;

  TcpStore& store_;
  Seat seat_;
  std::string last_term_;  // As it was read.
  uint32_t written_round_ = 0;
  bool is_listed_ = false;
};

}  // namespace ranktrace::watcher::nodes
