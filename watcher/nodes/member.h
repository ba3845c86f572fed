// A watcher's part in a job whose nodes share a folder: it raises alarms, answers the leader's
// calls, and leads itself if it has rank 0 or nobody else does.
#pragma once

#include "watcher/live/live_ranks.h"
#include "watcher/nodes/answer.h"
#include "watcher/nodes/leader.h"
#include "watcher/nodes/wait_alarm.h"

namespace ranktrace::watcher {

class Member {
 public:
  Member(std::string job_folder, std::string live_folder, LiveRanks& ranks,
         analysis::Symbolizer& symbolizer, Fleet& fleet);

  [[nodiscard]] const std::string& job_folder() const { return board_.job_folder(); }

  // Until another node shows up, the folder may not be shared at all.
  [[nodiscard]] bool has_company() const { return has_company_; }
  bool look_for_company();

  // Returns what is to be printed.
  std::string step();

  // Raises an alarm if this node's own records show anything new.
  void consider(const analysis::Job& node, const analysis::Finding& finding);

  // Whether these failing ranks should wait longer, up to `limit`, for the leader's verdict.
  bool holds(const std::vector<int>& ranks, int64_t limit);

  // The verdict, if the leader has left it to this rank to print.
  std::string take_verdict_for(int rank);

  [[nodiscard]] const std::vector<int>& culprits() const { return call_.culprits; }
  [[nodiscard]] bool is_told_to_end_job() const { return call_.ends_job; }

  // Once the ranks are gone: gives their records, and stays until a leader has taken notice.
  std::string conclude(const analysis::Job& node, bool repeat);

  // The same for a node that has met no other.
  void leave();

  [[nodiscard]] bool has_saved() const { return has_saved_; }
  [[nodiscard]] bool has_led() const { return leader_ != nullptr; }

  static constexpr int64_t kMaxLingerTime = 40 * common::kSecond;

 private:
  void introduce();
  void raise(Alarm alarm);
  void listen();
  void follow(const Call& call);
  void answer();
  void try_to_lead();
  std::string lead(bool may_print);
  void post(uint32_t round, bool has_ended);
  void close_board();
  [[nodiscard]] bool is_round_overdue() const;  // Only while an alarm of ours is unanswered.
  [[nodiscard]] int64_t listening_interval() const;
  [[nodiscard]] Answer answer_to(uint32_t round) const { return {job_folder(), name_, round}; }

  Board board_;
  std::string live_folder_;
  LiveRanks& ranks_;
  analysis::Symbolizer& symbolizer_;
  Fleet& fleet_;
  int name_;
  int world_size_;
  std::unique_ptr<Leader> leader_;
  WaitAlarm wait_alarm_{common::now()};
  Call call_;
  std::optional<NodePost> post_;
  std::string verdict_to_print_;
  std::pair<analysis::Kind, std::vector<int>> suspects_;
  size_t troubles_ = 0;
  size_t ranks_seen_ = 0;
  size_t ranks_introduced_ = 0;
  int64_t last_arrival_ = 0;
  int64_t last_listen_ = 0;
  int64_t last_activity_ = 0;     // A call, or an alarm of ours.
  int64_t unanswered_since_ = 0;  // Of our alarm; 0 if a round has followed it.
  uint32_t round_at_alarm_ = 0;
  uint32_t round_at_hold_ = 0;
  bool has_company_ = false;
  bool has_claimed_lead_ = false;
  bool has_closed_ = false;
  bool has_saved_ = false;
};

}  // namespace ranktrace::watcher
