#include "watcher/nodes/coordinator/coordinator.h"

#include <algorithm>
#include <utility>

#include "common/timing.h"

namespace ranktrace::watcher::nodes {

Coordinator::Coordinator(const Setup& setup, int64_t now)
    : setup_(setup), now_(now), wait_alarm_(now) {
  attend(0, false);
}

Actions Coordinator::step(int64_t now, std::span<const Event> events) {
  now_ = now;
  for (const Event& event : events) {
    std::visit([this](const auto& each) { on(each); }, event);
    if (leader_) follow(leader_->round());
  }
  return std::exchange(actions_, {});
}

void Coordinator::on(const event::Tick& tick) {
  if (stage_ == Stage::left) return;
  if (stage_ == Stage::lingering && may_leave()) {
    stage_ = Stage::left;
    if (leader_) leader_->conclude();
    return;
  }
  if (stage_ == Stage::running) {
    if (tick.are_all_dead) close();
    introduce(tick);
    if (!tick.has_ranks_elsewhere) return;
  }
  resend();
  if (alarm_for_company_ && now_ - last_search_ >= listening_interval(tick.newest_quiet))
    raise(*std::exchange(alarm_for_company_, std::nullopt));
  if (leader_) return leader_->tick(now_, stage_ == Stage::lingering);
  listen(tick.newest_quiet);
}

// ---- Being present

void Coordinator::introduce(const event::Tick& tick) {
  if (ranks_ != tick.ranks) {
    ranks_ = tick.ranks;
    last_arrival_ = now_;
  }
  if (!tick.has_ranks_elsewhere) {
    if (std::exchange(ranks_introduced_, 0) != 0)
      actions_.emplace_back(task::WithdrawIntroduction{});
    return;
  }
  const bool expects_more = !tick.are_all_here && now_ - last_arrival_ < timing::kRankArrival;
  if (ranks_.size() == ranks_introduced_ || expects_more) return;
  ranks_introduced_ = ranks_.size();
  actions_.emplace_back(task::Introduce{round_.number});
}

void Coordinator::attend(uint32_t answered_round, bool has_ended) {
  attendance_ = {setup_.node, answered_round, has_ended, static_cast<int>(ranks_.size())};
  is_attendance_unsent_ = false;
  actions_.emplace_back(request::Attend{attendance_});
}

void Coordinator::on(const event::AttendanceNotSent& /*failure*/) {
  is_attendance_unsent_ = true;
  last_send_failure_ = now_;
}

void Coordinator::on(const event::AlarmNotSent& failure) {
  unsent_alarm_ = std::max(unsent_alarm_.value_or(Alarm::wait), failure.alarm);
  last_send_failure_ = now_;
}

void Coordinator::resend() {
  if (now_ - last_send_failure_ < timing::kResendInterval) return;
  if (is_attendance_unsent_) attend(attendance_.answered_round, attendance_.has_ended);
  if (const auto alarm = std::exchange(unsent_alarm_, std::nullopt)) raise(*alarm);
}

void Coordinator::close() {
  if (!std::exchange(has_closed_, true)) actions_.emplace_back(request::Close{});
}

bool Coordinator::has_rank(int rank) const {
  return std::find(ranks_.begin(), ranks_.end(), rank) != ranks_.end();
}

// ---- Alarms

void Coordinator::on(const event::Reviewed& reviewed) {
  const NodeSummary& node = reviewed.node;
  const bool is_new =
      std::exchange(suspicion_, node.suspicion) != node.suspicion && node.suspicion.is_finding();
  const bool is_wait_due = wait_alarm_.is_due(node.waits, node.stall_time, now_);
  // A finding takes whole records, and a short round might not even show it.
  if (node.failure_count > std::exchange(failure_count_, node.failure_count) || is_new) {
    raise(Alarm::failure);
  } else if (is_wait_due) {
    raise(Alarm::wait);
  }
}

void Coordinator::on(const event::RankHeld& /*held*/) {
  round_at_hold_.reset();
  raise(Alarm::failure);
}

bool Coordinator::may_release_ranks() const {
  return !round_.verdict.empty() || (round_at_hold_ && round_.last_judged > *round_at_hold_);
}

// Only a round that is called after the alarm can be its reply, so the latest one is read first.
void Coordinator::raise(Alarm alarm) {
  alarm_to_raise_ = alarm;
  if (!has_company_) {
    if (!last_activity_) last_activity_ = now_;
    last_search_ = now_;
    actions_.emplace_back(request::LookForCompany{});
  } else if (leader_) {
    send_alarm();
  } else {
    actions_.emplace_back(request::ReadRound{});
  }
}

void Coordinator::on(const event::CompanySought& sought) {
  has_company_ = has_company_ || sought.is_found.value_or(false);
  const auto alarm = std::exchange(alarm_to_raise_, std::nullopt);
  if (!alarm) return;
  if (has_company_) {
    raise(*alarm);
  } else {
    alarm_for_company_ = std::max(alarm_for_company_.value_or(Alarm::wait), *alarm);
  }
}

void Coordinator::send_alarm() {
  actions_.emplace_back(request::RaiseAlarm{*std::exchange(alarm_to_raise_, std::nullopt)});
  round_at_alarm_ = round_.number;
  if (!round_at_hold_) round_at_hold_ = round_.number;
  if (!unanswered_since_) unanswered_since_ = now_;
  last_activity_ = now_;
}

// ---- Following the leader

void Coordinator::listen(int64_t newest_quiet) {
  const int64_t interval =
      std::max(listening_interval(newest_quiet), timing::shortest_listening(setup_.world_size));
  if (last_listen_ && now_ - *last_listen_ < interval) return;
  last_listen_ = now_;
  actions_.emplace_back(request::ReadRound{});
}

int64_t Coordinator::listening_interval(int64_t newest_quiet) const {
  const int64_t calm = last_activity_ ? now_ - *last_activity_ : INT64_MAX;
  if (calm < timing::kAlertPeriod || unanswered_since_ || wants_to_lead())
    return timing::kListenWhenAlert;
  if (newest_quiet != 0 && newest_quiet < timing::kSuspiciousQuietPeriod)
    return timing::kListenWhenSuspicious;
  return newest_quiet != 0 || calm < timing::kWatchfulPeriod ? timing::kListenWhenWatchful
                                                             : timing::kListenWhenIdle;
}

void Coordinator::on(const event::RoundRead& read) {
  if (read.round) follow(*read.round);
  if (alarm_to_raise_) send_alarm();
  if (candidacy_ == Candidacy::won) {
    start_leading();
  } else if (wants_to_lead()) {
    stand_for_election();
  }
}

void Coordinator::follow(const Round& round) {
  // A leader that has been replaced may write once more before it learns of that.
  if (round.term < round_.term || round.number < round_.number) return;
  note_term(round.term);
  if (round.verdict != round_.verdict && has_rank(round.printer))
    actions_.emplace_back(task::PrintThroughRank{round.verdict});
  if (round.verdict != round_.verdict || round.speech.round != round_.speech.round ||
      round.speech.witness != round_.speech.witness) {
    actions_.emplace_back(task::HearSpeech{round.speech.round, !round.verdict.empty(),
                                           has_rank(round.speech.witness)});
  }
  const bool is_new = round.number > round_.number;
  if (is_new || round.last_judged != round_.last_judged) last_activity_ = now_;
  round_ = round;
  if (!leader_ && round_.last_judged != 0) actions_.emplace_back(task::FollowLeadersOutcome{});
  if (!is_new) return;
  has_company_ = true;
  if (round_.number > round_at_alarm_) unanswered_since_.reset();
  if (stage_ == Stage::running) {
    actions_.emplace_back(
        task::Answer{round_.number, round_.wants_whole_records, round_.rank_to_signal});
  }
}

void Coordinator::on(const event::Answered& answered) {
  wait_alarm_.note_answer(answered.waits);
  if (answered.is_published) attend(answered.round, false);
}

// ---- Elections

// Each new leader gets its full time, or nodes that grew impatient together would depose each
// other in turn.
void Coordinator::note_term(uint32_t term) {
  if (term <= latest_term_) return;
  latest_term_ = term;
  if (unanswered_since_) unanswered_since_ = now_;
}

bool Coordinator::wants_to_lead() const {
  // The log of rank 0 is the one that users read, and under mpirun often the only one.
  if (!has_ever_led_ && stage_ == Stage::running && has_rank(0)) return true;
  if (!unanswered_since_) return false;
  // A term that is claimed, and not yet in the round, belongs to a leader that is just starting.
  const bool is_seat_free = (round_.is_vacant || round_.term == 0) && latest_term_ == round_.term;
  return is_seat_free || now_ - *unanswered_since_ > timing::takeover_time(setup_.world_size);
}

void Coordinator::stand_for_election() {
  if (leader_ || candidacy_ != Candidacy::none) return;
  candidacy_ = Candidacy::reading_news;
  actions_.emplace_back(request::ReadNews{});
}

void Coordinator::on(const event::NewsRead& read) {
  if (read.news) note_term(read.news->term);
  if (candidacy_ == Candidacy::reading_news) {
    const bool claims = read.news && wants_to_lead();
    candidacy_ = claims ? Candidacy::claiming : Candidacy::none;
    if (claims) actions_.emplace_back(request::ClaimTerm{latest_term_ + 1});
  } else if (leader_ && latest_term_ > leader_->round().term) {
    leader_.reset();
    actions_.emplace_back(task::StopLeading{});
  } else if (leader_ && read.news) {
    leader_->take_news(now_, *read.news);
  }
}

void Coordinator::on(const event::TermClaimed& claimed) {
  candidacy_ = claimed.is_won ? Candidacy::won : Candidacy::none;
  if (!claimed.is_won) return;
  note_term(claimed.term);
  won_term_ = claimed.term;
  actions_.emplace_back(request::ReadRound{});  // For the predecessor's last word.
}

void Coordinator::start_leading() {
  candidacy_ = Candidacy::none;
  if (latest_term_ > won_term_) return;
  has_ever_led_ = true;
  Round round = round_;
  round.term = won_term_;
  leader_.emplace(std::move(round), setup_, now_, actions_);
  // The predecessor may have cleared this node's alarm.
  if (unanswered_since_) actions_.emplace_back(request::RaiseAlarm{Alarm::wait});
}

// ---- The results of a leader's actions

void Coordinator::on(const event::AttendanceRead& read) {
  if (leader_ && read.nodes) leader_->take_attendance(now_, *read.nodes);
}

void Coordinator::on(const event::RoundNotSent& /*failure*/) {
  if (leader_) leader_->note_round_not_sent();
}

void Coordinator::on(const event::Judged& judged) {
  if (leader_) leader_->take_judgement(judged.judgement);
}

void Coordinator::on(const event::VerdictWritten& written) {
  if (leader_) leader_->take_written_verdict(now_, written.verdict);
}

void Coordinator::on(const event::Announced& announced) {
  if (leader_) leader_->take_announcement(announced);
}

void Coordinator::on(const event::Concluded& concluded) {
  if (leader_) leader_->vacate(concluded);
}

// ---- The end

void Coordinator::on(const event::RanksEnded& ended) {
  end_ = ended;
  close();
  actions_.emplace_back(task::SaveRecords{round_.number + 1});
}

void Coordinator::on(const event::Saved& saved) {
  attend(round_.number, saved.is_published);
  stage_ = saved.is_published ? Stage::lingering : Stage::left;
  end_time_ = now_;
  if (saved.is_published && end_.wants_round)
    raise(end_.has_failure ? Alarm::failure : Alarm::wait);
}

void Coordinator::on(const event::CutOff& /*cut_off*/) {
  const Stage before = std::exchange(stage_, Stage::left);
  if (leader_ && before != Stage::left) leader_->conclude_alone(has_closed_);
}

bool Coordinator::may_leave() const {
  const int64_t lingered = now_ - end_time_;
  if (lingered >= timing::longest_linger(setup_.world_size)) return true;
  if (unanswered_since_ || is_attendance_unsent_) return false;
  const bool has_waited = lingered > timing::kWaitForOtherEnds || !end_.wants_round;
  if (leader_) return leader_->is_settled(now_) && (leader_->has_job_ended() || has_waited);
  return !end_.wants_verdict || round_.last_judged > round_at_alarm_ || has_waited;
}

}  // namespace ranktrace::watcher::nodes
