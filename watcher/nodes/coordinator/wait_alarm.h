// Decides which of a node's waits are worth a round. A job whose ranks often wait for long would
// otherwise keep every node publishing its records.
#pragma once

#include <map>

#include "watcher/nodes/coordinator/summaries.h"

namespace ranktrace::watcher::nodes {

class WaitAlarm {
 public:
  explicit WaitAlarm(int64_t now) : last_refill_(now) {}

  // True once for each wait that no answer of this node has shown yet.
  bool is_due(const std::vector<RankWait>& waits, int64_t stall_time, int64_t now);

  // Every node sees every round, so all run out of credit together.
  void note_answer(const std::vector<RankWait>& waits);

  static constexpr int kMaxCredit = 12;

 private:
  std::map<int, uint64_t> reported_;  // By rank: the number of the operation that it waited in.
  int credit_ = kMaxCredit;
  int64_t last_refill_;
  int64_t longest_now_ = 0;
  int64_t longest_ended_ = 0;
};

}  // namespace ranktrace::watcher::nodes
