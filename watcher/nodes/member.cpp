#include "watcher/nodes/member.h"

#include <thread>

#include "analysis/knowledge/evidence.h"
#include "analysis/load/load.h"
#include "analysis/rules/rules.h"
#include "watcher/live/live_evidence.h"
#include "watcher/live/snapshot_request.h"

namespace ranktrace::watcher {
namespace {

using analysis::Job;
using common::kMillisecond;
using common::kSecond;

// A leader whose own ranks have ended waits so long for the other nodes to end too.
constexpr int64_t kCourtesyTime = 3 * kSecond;

}  // namespace

Member::Member(std::string job_folder, std::string live_folder, LiveRanks& ranks,
               analysis::Symbolizer& symbolizer, Fleet& fleet)
    : board_(std::move(job_folder)),
      live_folder_(std::move(live_folder)),
      ranks_(ranks),
      symbolizer_(symbolizer),
      fleet_(fleet),
      name_(ranks.identity()->rank),
      world_size_(ranks.identity()->world_size) {
  post(0, false);
}

bool Member::look_for_company() {
  has_company_ = has_company_ || board_.has_other_node(name_);
  return has_company_;
}

std::string Member::step() {
  if (ranks_.all_dead()) close_board();
  if (!ranks_.is_part_of_meeting()) {
    if (std::exchange(ranks_introduced_, 0) != 0) withdraw_ends_of_records(answer_to(0));
    return {};
  }
  introduce();
  // Its log is the one that users read, and under mpirun often the only one.
  if (!has_claimed_lead_ && ranks_.by_number().contains(0)) {
    try_to_lead();
    has_claimed_lead_ = leader_ != nullptr;
  }
  std::string text = lead(true);
  listen();
  const auto printer = ranks_.by_number().find(call_.printer);
  if (printer != ranks_.by_number().end() && !printer->second.is_waiting())
    text += std::exchange(verdict_to_print_, {});
  return text;
}

// So that the node can be named if it is lost before its first answer.
void Member::introduce() {
  const size_t count = ranks_.by_number().size();
  if (std::exchange(ranks_seen_, count) != count) last_arrival_ = common::now();
  const bool is_complete = std::cmp_equal(count, ranks_.identity()->local_size);
  if (count == ranks_introduced_ || (!is_complete && common::now() - last_arrival_ < kSecond))
    return;
  ranks_introduced_ = count;
  give_ends_of_records(answer_to(call_.round), analysis::load_job({&live_folder_, 1}));
}

void Member::consider(const Job& node, const analysis::Finding& finding) {
  size_t troubles = 0;
  for (const analysis::Record& rank : node.ranks) {
    if (analysis::ended_badly(rank)) troubles += rank.observed.death_time == 0 ? 1 : 2;
  }
  const std::pair suspects(finding.kind, finding.culprits);
  const bool is_new =
      std::exchange(suspects_, suspects) != suspects && finding.kind != analysis::Kind::healthy;
  if (troubles > std::exchange(troubles_, troubles)) {
    raise(Alarm::failure);
  } else if (wait_alarm_.is_due(analysis::find_waits(node), limits_for(node).stall_time,
                                common::now()) ||
             is_new) {
    raise(Alarm::wait);
  }
}

bool Member::holds(const std::vector<int>& ranks, int64_t limit) {
  if (!look_for_company()) return false;
  int64_t first = INT64_MAX;
  bool is_new = false;
  for (const int number : ranks) {
    LiveRanks::Rank& rank = ranks_.by_number().at(number);
    is_new = rank.note_wait() || is_new;
    first = std::min(first, rank.waiting_since);
  }
  if (is_new) {
    raise(Alarm::failure);
    round_at_hold_ = call_.round;
  }
  const bool is_judged = call_.judged_round > round_at_hold_ || !call_.verdict.empty();
  return !is_judged && common::now() - first < limit;
}

std::string Member::take_verdict_for(int rank) {
  return rank == call_.printer ? std::exchange(verdict_to_print_, {}) : "";
}

void Member::raise(Alarm alarm) {
  if (!look_for_company()) return;
  // Only a round that is called after this can be the reply.
  follow(leader_ ? leader_->call() : board_.read_call());
  board_.raise(alarm);
  round_at_alarm_ = call_.round;
  last_activity_ = common::now();
  if (unanswered_since_ == 0) unanswered_since_ = last_activity_;
}

int64_t Member::listening_interval() const {
  const int64_t since = common::now() - last_activity_;
  if (since < 3 * kSecond || unanswered_since_ != 0) return 200 * kMillisecond;
  const int64_t quiet = ranks_.newest_quiet(kSecond);
  if (quiet != 0 && quiet < 10 * kSecond) return kSecond;
  return quiet != 0 || since < 60 * kSecond ? 2 * kSecond : 10 * kSecond;
}

// A leader does not look for alarms while it reads the last round, which takes longer in a large
// job.
bool Member::is_round_overdue() const {
  return common::now() - unanswered_since_ > 4 * kSecond + world_size_ * kMillisecond;
}

void Member::listen() {
  if (leader_) return follow(leader_->call());
  if (common::now() - last_listen_ < listening_interval()) return;
  last_listen_ = common::now();
  follow(board_.read_call());
  if (unanswered_since_ != 0 && (call_.is_vacant || call_.term == 0 || is_round_overdue()))
    try_to_lead();
}

void Member::follow(const Call& call) {
  if (call.round < call_.round || call.term < call_.term) return;  // It could not be read.
  if (call.verdict != call_.verdict && ranks_.by_number().contains(call.printer))
    verdict_to_print_ = call.verdict;
  const bool is_new = call.round > call_.round;
  if (is_new || call.judged_round != call_.judged_round) last_activity_ = common::now();
  call_ = call;
  if (!leader_ && call_.judged_round != 0) fleet_.follow_leader(job_folder());
  if (!is_new) return;
  has_company_ = true;
  if (call_.round > round_at_alarm_) unanswered_since_ = 0;
  if (!post_->has_ended) answer();
}

void Member::answer() {
  Job node = analysis::load_job({&live_folder_, 1});
  if (node.ranks.empty()) return;
  bool has_changed = take_due_snapshots(node, true);
  if (const analysis::Record* stuck = node.find(call_.insists_on))
    has_changed = request_snapshots({&stuck, 1}, true) || has_changed;
  if (has_changed) node = analysis::load_job({&live_folder_, 1});
  wait_alarm_.note_answer(analysis::find_waits(node));
  const auto give = call_.wants_whole_records ? give_whole_records : give_ends_of_records;
  if (give(answer_to(call_.round), node)) post(call_.round, false);
}

void Member::try_to_lead() {
  const uint32_t term = board_.read_news().term + 1;
  // A term that is claimed, and not yet in the call, belongs to a leader that is just starting.
  if (term > call_.term + 1 && unanswered_since_ != 0 && !is_round_overdue()) return;
  if (unanswered_since_ != 0) unanswered_since_ = common::now();
  if (!board_.claim_term(term)) return;
  follow(board_.read_call());
  Call call = call_;
  call.term = term;
  leader_ = std::make_unique<Leader>(board_, std::move(call), symbolizer_, fleet_);
  if (unanswered_since_ != 0) board_.raise(Alarm::wait);
}

std::string Member::lead(bool may_print) {
  if (!leader_) return {};
  std::string text = leader_->step(may_print);
  if (leader_->is_deposed()) leader_.reset();
  return text;
}

void Member::post(uint32_t round, bool has_ended) {
  const NodePost node{name_, round, has_ended};
  board_.post(node, std::exchange(post_, node));
}

void Member::close_board() {
  if (!std::exchange(has_closed_, true)) board_.close();
}

std::string Member::conclude(const Job& node, bool repeat) {
  common::replace_file(record::lingering_mark(live_folder_), "");
  close_board();
  has_saved_ = give_whole_records(answer_to(call_.round + 1), node);
  post(call_.round, has_saved_);
  if (!has_saved_) return std::exchange(verdict_to_print_, {});
  raise(analysis::has_failed_rank(node) ? Alarm::failure : Alarm::wait);

  const int64_t start = common::now();
  const bool wants_verdict = fleet_.is_on() && analysis::has_failed_rank(node);
  const auto is_done = [&] {
    if (unanswered_since_ != 0) return false;
    const bool is_late = common::now() - start > kCourtesyTime;
    if (!leader_) return !wants_verdict || call_.judged_round > round_at_alarm_ || is_late;
    return leader_->is_settled() && (leader_->has_job_ended() || is_late);
  };
  while (!is_done() && common::now() - start < kMaxLingerTime - kCourtesyTime) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    lead(false);
    listen();
  }
  return std::exchange(verdict_to_print_, {}) + (leader_ ? leader_->conclude(repeat) : "");
}

void Member::leave() {
  close_board();
  withdraw_ends_of_records(answer_to(0));
}

}  // namespace ranktrace::watcher
