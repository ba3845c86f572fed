// The one watcher of a job that merges the nodes' records and prints. It calls a round when a node
// raises an alarm, and judges the answers.
#pragma once

#include <map>

#include "watcher/announcer.h"
#include "watcher/nodes/board.h"

namespace ranktrace::watcher {

class Leader {
 public:
  // `call` is its predecessor's last, with the term that this node has claimed.
  Leader(const Board& board, Call call, analysis::Symbolizer& symbolizer, Fleet& fleet);

  // What is to be printed. With `may_print` off, that is left to `conclude`.
  std::string step(bool may_print);

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] bool is_deposed() const { return is_deposed_; }

  // Whether no round is under way or due, and each node has answered or is lost.
  [[nodiscard]] bool is_settled() const;
  [[nodiscard]] bool has_job_ended() const { return has_job_ended_; }

  // Returns what is left to print, and makes way for another node.
  std::string conclude(bool repeat);

 private:
  void begin_round(bool wants_whole_records);
  void gather();
  void judge();
  [[nodiscard]] bool needs_another_round();
  void plan_next_round();
  void hand_verdict_to_witness();
  std::string announce();
  bool put_verdict_in_call();  // False if the call has the printed one already.
  [[nodiscard]] bool may_yet_answer() const;
  [[nodiscard]] bool is_premature() const;  // To speak of the finding.

  const Board& board_;
  Call call_;
  Announcer announcer_;
  analysis::Job job_;
  analysis::Finding finding_;
  std::map<int, int64_t> silent_since_;  // By the node's name.
  std::pair<analysis::Kind, std::vector<int>> saved_suspects_;
  std::vector<std::pair<int, uint64_t>> cycle_;  // Its ranks, and how far each had got.
  int64_t round_start_ = 0;
  int64_t next_round_ = INT64_MAX;
  int64_t last_look_ = 0;
  int64_t last_touch_ = 0;
  size_t silent_when_judged_ = 0;
  bool is_gathering_ = false;
  bool has_alarm_ = true;  // Until the board has been seen without one.
  bool has_job_ended_ = false;
  bool is_deposed_ = false;
};

}  // namespace ranktrace::watcher
