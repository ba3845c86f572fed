#include "watcher/nodes/coordinator/leader.h"

#include <algorithm>
#include <utility>

#include "common/timing.h"

namespace ranktrace::watcher::nodes {

Leader::Leader(Round round, const Setup& setup, int64_t now, Actions& actions)
    : actions_(actions), round_(std::move(round)), last_keep_alive_(now), setup_(setup) {
  round_.is_vacant = false;
  // Its predecessor may have taken an alarm with it.
  if (round_.last_judged < round_.number && round_.number > record::format::kOpeningRound)
    next_round_ = now;
  actions_.emplace_back(task::StartLeading{round_.verdict});
  send_round();
}

void Leader::tick(int64_t now, bool have_own_ranks_ended) {
  have_own_ranks_ended_ = have_own_ranks_ended;
  const bool is_busy = phase_ != Phase::idle || have_own_ranks_ended_ || is_round_unsent_;
  const int64_t interval = is_busy ? timing::kLeaderBusyLook : timing::kLeaderIdleLook;
  if (last_look_ && now - *last_look_ < interval) return;
  last_look_ = now;
  actions_.emplace_back(request::ReadNews{});
}

void Leader::take_news(int64_t now, const News& news) {
  has_alarm_ = news.alarm.has_value();
  if (phase_ == Phase::judged) return accept_judgement(now);
  if (is_round_unsent_) send_round();
  if (now - last_keep_alive_ > timing::kJobFolderTouch) {
    actions_.emplace_back(request::KeepAlive{});
    last_keep_alive_ = now;
  }

  if (phase_ == Phase::idle && (has_alarm_ || (next_round_ && now >= *next_round_))) {
    actions_.emplace_back(request::ClearAlarms{});
    begin_round(now, news.alarm == Alarm::failure);
  } else if (phase_ == Phase::gathering || may_yet_answer(now)) {
    actions_.emplace_back(request::ReadAttendance{});
  } else {
    announce(now);
  }
}

void Leader::begin_round(int64_t now, bool wants_whole_records) {
  ++round_.number;
  round_.wants_whole_records = wants_whole_records;
  send_round();
  round_start_ = now;
  next_round_.reset();
  phase_ = Phase::gathering;
}

void Leader::take_attendance(int64_t now, const std::vector<Attendance>& nodes) {
  std::map<int, int64_t> silent;
  uint32_t latest = 0;
  int64_t present_ranks = 0;
  const auto note_silence = [&](int node) {
    const auto known = silent_since_.find(node);
    silent[node] = known == silent_since_.end() ? round_start_ : known->second;
  };
  has_job_ended_ = true;
  for (const Attendance& one : nodes) {
    present_ranks += one.rank_count;
    latest = std::max(latest, one.answered_round);
    has_job_ended_ = has_job_ended_ && one.has_ended;
    if (!one.has_ended && one.answered_round < round_.number) note_silence(one.node);
  }
  if (setup_.do_nodes_join_late && present_ranks < setup_.world_size) {
    has_job_ended_ = false;
    note_silence(kNoRank);
  }
  // This node has missed its predecessor's last rounds, and nobody answers a number twice.
  if (latest > round_.number) {
    round_.number = latest;
    return begin_round(now, round_.wants_whole_records);
  }
  silent_since_ = std::move(silent);

  const bool is_due =
      phase_ == Phase::gathering
          ? !may_yet_answer(now) || now - round_start_ > timing::round_answers(setup_.world_size)
          : silent_since_.size() < silent_when_judged_;
  if (!is_due) return announce(now);
  silent_when_judged_ = silent_since_.size();
  actions_.emplace_back(task::Judge{round_.number});
}

void Leader::take_judgement(Judgement judgement) {
  judgement_ = std::move(judgement);
  phase_ = Phase::judged;
  actions_.emplace_back(request::ReadNews{});
}

void Leader::accept_judgement(int64_t now) {
  if (needs_another_round()) return begin_round(now, true);
  const std::vector<int>& culprits = judgement_.suspicion.culprits;
  round_.rank_to_signal = kNoRank;
  if (!judgement_.suspicion.is_finding()) round_.speech = {.round = round_.speech.round};
  round_.culprits = culprits.size() <= kMaxListedCulprits ? culprits : std::vector<int>();
  if (judgement_.last_rank_in_log != kNoRank && round_.verdict.empty()) {
    actions_.emplace_back(task::WriteVerdict{});
  } else {
    end_round(now);
  }
}

bool Leader::needs_another_round() {
  // The nodes answer at different moments, so a cycle counts only if a later round shows no move.
  const Positions& cycle = judgement_.cycle;
  const bool is_unconfirmed = std::exchange(last_cycle_, cycle) != cycle && !cycle.empty();

  const Suspicion& suspicion = judgement_.suspicion;
  const bool is_new = suspicion.is_finding() && suspicion != saved_suspicion_;
  if (round_.wants_whole_records || !suspicion.is_finding()) saved_suspicion_ = suspicion;
  if (has_job_ended_) return false;
  if (is_new && judgement_.stuck_rank_without_stack != kNoRank)
    round_.rank_to_signal = judgement_.stuck_rank_without_stack;
  return is_unconfirmed || (is_new && !round_.wants_whole_records);
}

void Leader::take_written_verdict(int64_t now, const std::string& verdict) {
  adopt_speech(verdict, kNoRank);
  round_.printer = judgement_.last_rank_in_log;
  end_round(now);
}

void Leader::end_round(int64_t now) {
  phase_ = Phase::idle;
  round_.last_judged = round_.number;
  // The round lets the failing ranks go, so their nodes must find this by then.
  if (!is_too_early_to_speak(now)) actions_.emplace_back(task::TellFleetEarly{});
  send_round();
  plan_next_round(now);
  announce(now);
}

// Nodes raise an alarm when a wait begins. It is looked at again when its length may mean
// something.
void Leader::plan_next_round(int64_t now) {
  const int64_t wait = judgement_.longest_wait;
  if (judgement_.is_hang || judgement_.has_failed_rank || wait < timing::kWaitWorthFollowing)
    return;
  const int64_t recheck = wait + std::max(timing::kLongWaitRecheck, wait / 10);
  int64_t next = INT64_MAX;
  for (const int64_t length : {judgement_.stall_time, judgement_.is_about_long_wait ? recheck : 0,
                               judgement_.has_silent_nodes ? timing::kLostNode : 0,
                               judgement_.waits_for_new_group ? timing::kNewGroupRecheck : 0}) {
    if (length > wait) next = std::min(next, length);
  }
  if (next != INT64_MAX) next_round_ = now + (next - wait);
}

void Leader::announce(int64_t now) {
  if (phase_ == Phase::idle && !have_own_ranks_ended_ && !is_too_early_to_speak(now))
    actions_.emplace_back(task::Announce{});
}

void Leader::take_announcement(const event::Announced& announced) {
  const bool ends_job = judgement_.is_hang && setup_.ends_job_on_hang && !round_.ends_job;
  if (ends_job) {
    round_.ends_job = true;
    actions_.emplace_back(task::AnnounceAbort{});
  }
  if (adopt_speech(announced.verdict, announced.witness) || ends_job) send_round();
}

void Leader::conclude() {
  // While other nodes still run, a long wait is for their leader to speak of.
  const bool is_final = has_job_ended_ || judgement_.is_proved || judgement_.has_failed_rank;
  if (judgement_.has_records && is_final) {
    actions_.emplace_back(task::Conclude{});
  } else {
    vacate({round_.verdict});
  }
}

void Leader::conclude_alone(bool have_own_ranks_ended) {
  const bool stands = judgement_.is_proved || judgement_.has_failed_rank ||
                      (judgement_.is_about_long_wait && have_own_ranks_ended);
  const bool is_whole = !judgement_.suspicion.culprits.empty() ||
                        (!judgement_.has_silent_nodes && judgement_.suspicion.is_finding());
  if (stands && is_whole) actions_.emplace_back(task::Conclude{});
}

void Leader::vacate(const event::Concluded& concluded) {
  adopt_speech(concluded.verdict, concluded.witness);
  round_.is_vacant = true;
  send_round();
}

bool Leader::adopt_speech(const std::string& verdict, int witness) {
  if (verdict == round_.verdict && witness == kNoRank) return false;
  if (verdict != round_.verdict) round_.printer = kNoRank;
  round_.verdict = verdict;
  round_.speech = {
      round_.number, witness,
      judgement_.has_failed_rank || judgement_.is_hang || judgement_.is_about_long_wait};
  return true;
}

void Leader::send_round() {
  is_round_unsent_ = false;
  actions_.emplace_back(request::WriteRound{round_});
}

bool Leader::may_yet_answer(int64_t now) const {
  return std::any_of(silent_since_.begin(), silent_since_.end(),
                     [&](const auto& node) { return now - node.second < timing::kLostNode; });
}

bool Leader::is_too_early_to_speak(int64_t now) const {
  return !judgement_.has_records || (judgement_.is_about_silent_nodes && may_yet_answer(now));
}

bool Leader::is_settled(int64_t now) const {
  return phase_ == Phase::idle && !has_alarm_ && !may_yet_answer(now);
}

}  // namespace ranktrace::watcher::nodes
