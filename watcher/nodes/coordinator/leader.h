// The part of the coordinator that only one node of a job runs at a time. It calls a round when a
// node raises an alarm, has the answers judged, and decides when that may be spoken of.
#pragma once

#include <map>

#include "watcher/nodes/coordinator/actions.h"
#include "watcher/nodes/coordinator/events.h"

namespace ranktrace::watcher::nodes {

class Leader {
 public:
  // `round` is its predecessor's last, with the term that this node has claimed. All that the
  // leader wants done is added to `actions`.
  Leader(Round round, const Setup& setup, int64_t now, Actions& actions);

  // Once its own ranks have ended, it leaves all printing to `conclude`.
  void tick(int64_t now, bool have_own_ranks_ended);
  void take_news(int64_t now, const News& news);
  void take_attendance(int64_t now, const std::vector<Attendance>& nodes);
  void take_judgement(Judgement judgement);
  void take_written_verdict(int64_t now, const std::string& verdict);
  void take_announcement(const event::Announced& announced);
  void note_round_not_sent() { is_round_unsent_ = true; }

  // Has what is left printed, and then makes way for another node.
  void conclude();
  void vacate(const event::Concluded& concluded);

  // The same without the other nodes, whose silence then says nothing about them.
  void conclude_alone(bool have_own_ranks_ended);

  [[nodiscard]] const Round& round() const { return round_; }
  [[nodiscard]] bool has_job_ended() const { return has_job_ended_; }

  // Whether no round is under way or due, and each node has answered or is lost.
  [[nodiscard]] bool is_settled(int64_t now) const;

 private:
  enum class Phase {
    idle,
    gathering,
    judged,  // Judging takes long, so the result counts only if nobody has taken over meanwhile.
  };

  void begin_round(int64_t now, bool wants_whole_records);
  void accept_judgement(int64_t now);
  [[nodiscard]] bool needs_another_round();
  void end_round(int64_t now);
  void plan_next_round(int64_t now);
  void announce(int64_t now);
  bool adopt_speech(const std::string& verdict, int witness);  // False if nothing new was said.
  void send_round();
  [[nodiscard]] bool may_yet_answer(int64_t now) const;
  [[nodiscard]] bool is_too_early_to_speak(int64_t now) const;

  Actions& actions_;
  Round round_;
  Phase phase_ = Phase::idle;
  Judgement judgement_;
  Suspicion saved_suspicion_;  // The last for which whole records were saved.
  Positions last_cycle_;
  std::map<int, int64_t> silent_since_;  // By node.
  size_t silent_when_judged_ = 0;
  int64_t round_start_ = 0;
  std::optional<int64_t> next_round_;
  std::optional<int64_t> last_look_;
  int64_t last_keep_alive_;
  Setup setup_;
  bool have_own_ranks_ended_ = false;
  bool has_alarm_ = true;  // Until the news has been seen without one.
  bool has_job_ended_ = false;
  bool is_round_unsent_ = false;
};

}  // namespace ranktrace::watcher::nodes
