#include "watcher/nodes/leader.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "analysis/knowledge/evidence.h"
#include "analysis/load/load.h"
#include "analysis/rules/rules.h"
#include "common/settings.h"
#include "watcher/handover.h"
#include "watcher/live/live_evidence.h"

namespace ranktrace::watcher {
namespace {

using analysis::Kind;
using analysis::kLostTime;
using common::kMillisecond;
using common::kSecond;

constexpr int64_t kIdleLookTime = 500 * kMillisecond;
constexpr int64_t kBusyLookTime = 100 * kMillisecond;

// After this, a round is judged without the nodes that have yet to answer, and again when they do.
constexpr int64_t kAnswerTime = 2 * kSecond;

constexpr size_t kMaxListedCulprits = 256;

}  // namespace

Leader::Leader(const Board& board, Call call, analysis::Symbolizer& symbolizer, Fleet& fleet)
    : board_(board),
      call_(std::move(call)),
      announcer_(symbolizer, fleet, [](const analysis::Job& job) { return job.folder; }) {
  call_.is_vacant = false;
  announcer_.note_printed_verdict(call_.verdict);
  // Its predecessor may have taken an alarm with it.
  if (call_.judged_round < call_.round && call_.round > record::format::kOpeningRound)
    next_round_ = 0;
  board_.write_call(call_);
}

std::string Leader::step(bool may_print) {
  const int64_t now = common::now();
  const bool is_busy = is_gathering_ || !may_print;
  if (now - last_look_ < (is_busy ? kBusyLookTime : kIdleLookTime)) return {};
  last_look_ = now;
  const Board::News news = board_.read_news();
  is_deposed_ = news.term > call_.term;
  if (is_deposed_) return {};
  // A folder that has not changed for long is taken for that of an old job.
  if (now - last_touch_ > 3600 * kSecond) {
    utimensat(AT_FDCWD, board_.job_folder().c_str(), nullptr, 0);
    last_touch_ = now;
  }

  has_alarm_ = news.alarm.has_value();
  if (!is_gathering_ && (has_alarm_ || now >= next_round_)) {
    board_.clear_alarms();
    begin_round(news.alarm == Alarm::failure);
  } else if (is_gathering_ || may_yet_answer()) {
    gather();
  }
  return may_print && !is_gathering_ && !is_deposed_ ? announce() : "";
}

void Leader::begin_round(bool wants_whole_records) {
  ++call_.round;
  call_.wants_whole_records = wants_whole_records;
  board_.write_call(call_);
  round_start_ = common::now();
  next_round_ = INT64_MAX;
  is_gathering_ = true;
}

void Leader::gather() {
  std::map<int, int64_t> silent;
  has_job_ended_ = true;
  for (const NodePost& node : board_.nodes()) {
    has_job_ended_ = has_job_ended_ && node.has_ended;
    if (node.has_ended || node.round >= call_.round) continue;
    const auto known = silent_since_.find(node.name);
    silent[node.name] = known == silent_since_.end() ? round_start_ : known->second;
  }
  silent_since_ = std::move(silent);
  const bool is_due = is_gathering_
                          ? !may_yet_answer() || common::now() - round_start_ > kAnswerTime
                          : silent_since_.size() < silent_when_judged_;
  if (is_due) judge();
}

void Leader::judge() {
  is_gathering_ = false;
  silent_when_judged_ = silent_since_.size();
  finding_ = {};
  job_ = {};  // Two at once might not fit.
  job_ = analysis::load_job({&board_.job_folder(), 1}, {.round = call_.round});
  if (!job_.ranks.empty()) finding_ = diagnose_in_depth(job_, limits_for(job_));
  is_deposed_ = board_.read_news().term > call_.term;
  if (is_deposed_) return;
  if (needs_another_round()) return begin_round(true);

  call_.judged_round = call_.round;
  call_.insists_on = -1;
  call_.culprits =
      finding_.culprits.size() <= kMaxListedCulprits ? finding_.culprits : std::vector<int>();
  hand_verdict_to_witness();
  // The call lets the failing ranks go, so their nodes must find this by then.
  if (!is_premature()) announcer_.tell_early(job_, finding_);
  board_.write_call(call_);
  plan_next_round();
}

bool Leader::needs_another_round() {
  // The nodes answer at different moments, so a cycle counts only if a later round shows no move.
  std::vector<std::pair<int, uint64_t>> cycle;
  if (finding_.kind == Kind::deadlock && !analysis::has_failed_rank(job_)) {
    for (const analysis::Side& side : finding_.sides) {
      for (const int rank : side.ranks) cycle.emplace_back(rank, job_.find(rank)->operation_count);
    }
  }
  const bool is_unconfirmed = std::exchange(cycle_, cycle) != cycle && !cycle.empty();

  const std::pair suspects(finding_.kind, finding_.culprits);
  const bool is_new = finding_.kind != Kind::healthy && suspects != saved_suspects_;
  if (call_.wants_whole_records || finding_.kind == Kind::healthy) saved_suspects_ = suspects;
  if (has_job_ended_) return false;
  if (is_new && lacks_snapshot(finding_)) call_.insists_on = finding_.witness->rank();
  return is_unconfirmed || (is_new && !call_.wants_whole_records);
}

// Nodes raise an alarm when a wait begins. It is looked at again when its length may mean
// something.
void Leader::plan_next_round() {
  if (job_.ranks.empty() || finding_.is_hang || analysis::has_failed_rank(job_)) return;
  int64_t wait = 0;
  bool is_making_group = false;
  for (const analysis::Standing& standing : analysis::find_waits(job_).standings) {
    if (!standing.is_held_up()) continue;
    wait = std::max(wait, standing.quiet_time);
    is_making_group =
        is_making_group || standing.operation->tag.kind == record::OperationKind::new_group;
  }
  if (wait < analysis::kSettledTime / 2) return;
  int64_t next = finding_.duration != 0 ? wait + std::max(2 * kSecond, wait / 10) : INT64_MAX;
  for (const int64_t length :
       {limits_for(job_).stall_time, job_.silent_hosts.empty() ? 0 : kLostTime,
        is_making_group ? 6 * analysis::kSettledTime : 0}) {
    if (length > wait) next = std::min(next, length);
  }
  if (next != INT64_MAX) next_round_ = common::now() + (next - wait);
}

void Leader::hand_verdict_to_witness() {
  if (finding_.culprits.empty() || !announcer_.printed_verdict().empty()) return;
  const analysis::Record& witness = *finding_.witness;
  const bool waits_for_reply =
      witness.reports_wanted > witness.reports_printed && witness.observed.death_time == 0;
  if (!waits_for_reply || !is_abrupt(witness.identity.launcher) || is_under_run()) return;
  call_.printer = witness.identity.rank;
  call_.verdict = announcer_.publish(job_, announcer_.make_verdict(job_, finding_));
  announcer_.note_printed_verdict(call_.verdict);
}

std::string Leader::announce() {
  if (is_premature()) return {};
  std::string text = announcer_.review(job_, finding_);
  const bool ends_job = finding_.is_hang && common::aborts_on_hang() && !call_.ends_job;
  if (!put_verdict_in_call() && !ends_job) return text;
  call_.ends_job = call_.ends_job || ends_job;
  board_.write_call(call_);
  return ends_job ? text + render_abort() : text;
}

bool Leader::put_verdict_in_call() {
  if (announcer_.printed_verdict() == call_.verdict) return false;
  call_.verdict = announcer_.printed_verdict();
  call_.printer = -1;
  return true;
}

bool Leader::may_yet_answer() const {
  return std::any_of(silent_since_.begin(), silent_since_.end(),
                     [](const auto& node) { return common::now() - node.second < kLostTime; });
}

bool Leader::is_premature() const {
  return job_.ranks.empty() || (finding_.names_silent_hosts && may_yet_answer());
}

bool Leader::is_settled() const { return !is_gathering_ && !has_alarm_ && !may_yet_answer(); }

std::string Leader::conclude(bool repeat) {
  // While other nodes still run, a long wait is for their leader to speak of.
  const bool is_open = !has_job_ended_ && !finding_.is_proved && !analysis::has_failed_rank(job_);
  std::string text =
      job_.ranks.empty() || is_open ? "" : announcer_.conclude(job_, finding_, repeat);
  put_verdict_in_call();
  call_.is_vacant = true;
  board_.write_call(call_);
  return text;
}

}  // namespace ranktrace::watcher
