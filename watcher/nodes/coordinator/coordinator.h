// Decides one node's part in the rounds of a job: it raises alarms, answers the leader, and leads
// itself if it has rank 0 or nobody else does. It does no I/O and reads no clock.
#pragma once

#include <span>

#include "watcher/nodes/coordinator/actions.h"
#include "watcher/nodes/coordinator/events.h"
#include "watcher/nodes/coordinator/leader.h"
#include "watcher/nodes/coordinator/wait_alarm.h"

namespace ranktrace::watcher::nodes {

class Coordinator {
 public:
  Coordinator(const Setup& setup, int64_t now);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;

  // The driver performs the actions in order, and passes their results to the next step. It tells
  // of nothing else until no result is left.
  Actions step(int64_t now, std::span<const Event> events);

  [[nodiscard]] const Round& round() const { return round_; }
  [[nodiscard]] bool is_leading() const { return leader_.has_value(); }

  // Until another node shows up, the exchange may not reach any.
  [[nodiscard]] bool has_company() const { return has_company_; }

  // Whether the leader has spoken since the last RankHeld.
  [[nodiscard]] bool may_release_ranks() const;

  // After RanksEnded: whether the records are with the leader, and whether the node may go.
  [[nodiscard]] bool has_saved() const { return attendance_.has_ended; }
  [[nodiscard]] bool has_left() const { return stage_ == Stage::left; }

 private:
  enum class Stage { running, lingering, left };
  enum class Candidacy { none, reading_news, claiming, won };

  void on(const event::Tick& tick);
  void on(const event::Reviewed& reviewed);
  void on(const event::RankHeld& held);
  void on(const event::RanksEnded& ended);
  void on(const event::CutOff& cut_off);
  void on(const event::RoundRead& read);
  void on(const event::NewsRead& read);
  void on(const event::AttendanceRead& read);
  void on(const event::CompanySought& sought);
  void on(const event::TermClaimed& claimed);
  void on(const event::RoundNotSent& failure);
  void on(const event::AttendanceNotSent& failure);
  void on(const event::AlarmNotSent& failure);
  void on(const event::Answered& answered);
  void on(const event::Saved& saved);
  void on(const event::Judged& judged);
  void on(const event::VerdictWritten& written);
  void on(const event::Announced& announced);
  void on(const event::Concluded& concluded);

  void introduce(const event::Tick& tick);
  void attend(uint32_t answered_round, bool has_ended);
  void resend();
  void close();
  [[nodiscard]] bool has_rank(int rank) const;

  void raise(Alarm alarm);
  void send_alarm();

  void listen(int64_t newest_quiet);
  [[nodiscard]] int64_t listening_interval(int64_t newest_quiet) const;
  void follow(const Round& round);

  void note_term(uint32_t term);
  [[nodiscard]] bool wants_to_lead() const;
  void stand_for_election();
  void start_leading();

  [[nodiscard]] bool may_leave() const;

  Setup setup_;
  int64_t now_;
  Actions actions_;
  Stage stage_ = Stage::running;
  Round round_;
  Attendance attendance_;
  bool has_company_ = false;
  bool has_closed_ = false;

  std::vector<int> ranks_;
  size_t ranks_introduced_ = 0;
  int64_t last_arrival_ = 0;

  WaitAlarm wait_alarm_;
  Suspicion suspicion_;
  size_t failure_count_ = 0;
  std::optional<Alarm> alarm_to_raise_;
  std::optional<Alarm> alarm_for_company_;   // It is raised once another node shows up.
  std::optional<int64_t> unanswered_since_;  // Empty once a round has followed this node's alarm.
  uint32_t round_at_alarm_ = 0;
  std::optional<uint32_t> round_at_hold_ = 0;  // Empty until the held rank's alarm is out.

  std::optional<int64_t> last_listen_;
  int64_t last_search_ = 0;               // For another node.
  std::optional<int64_t> last_activity_;  // A round, a judgement, or an alarm of this node.
  std::optional<Alarm> unsent_alarm_;
  bool is_attendance_unsent_ = false;
  int64_t last_send_failure_ = 0;

  Candidacy candidacy_ = Candidacy::none;
  uint32_t latest_term_ = 0;  // That any node is known to have claimed.
  uint32_t won_term_ = 0;
  bool has_ever_led_ = false;
  std::optional<Leader> leader_;

  event::RanksEnded end_;
  int64_t end_time_ = 0;
};

}  // namespace ranktrace::watcher::nodes
