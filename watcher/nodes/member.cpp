#include "watcher/nodes/member.h"

#include <thread>

#include "analysis/knowledge/evidence.h"
#include "analysis/load/load.h"
#include "analysis/rules/diagnose.h"
#include "common/settings.h"
#include "common/timing.h"
#include "watcher/handover.h"
#include "watcher/live/live_evidence.h"
#include "watcher/live/snapshot_request.h"
#include "watcher/nodes/exchange/folder_exchange.h"
#include "watcher/nodes/judgement.h"

namespace ranktrace::watcher {

namespace event = nodes::event;
namespace task = nodes::task;

Member::Member(std::string job_folder, std::string live_folder, LiveRanks& ranks,
               analysis::Symbolizer& symbolizer, Fleet& fleet)
    : job_folder_(std::move(job_folder)),
      live_folder_(std::move(live_folder)),
      ranks_(ranks),
      symbolizer_(symbolizer),
      fleet_(fleet),
      setup_{ranks.identity()->rank, ranks.identity()->world_size, common::aborts_on_hang()},
      exchange_(
          std::make_unique<nodes::FolderExchange>(job_folder_, setup_.node, setup_.world_size)),
      coordinator_(setup_, common::now()) {}

void Member::tell(nodes::Event event) {
  results_.push_back(std::move(event));
  while (!results_.empty()) {
    const std::vector<nodes::Event> events = std::exchange(results_, {});
    for (const nodes::Action& action : coordinator_.step(common::now(), events)) {
      if (const auto* work = std::get_if<nodes::Task>(&action)) {
        std::visit([this](const auto& each) { perform(each); }, *work);
      } else if (auto result = nodes::perform(*exchange_, std::get<nodes::Request>(action))) {
        results_.push_back(std::move(*result));
      }
    }
  }
}

// ---- What happens on this node

void Member::tick() {
  event::Tick tick{.are_all_here = std::ssize(ranks_.by_number()) == ranks_.identity()->local_size,
                   .are_all_dead = ranks_.all_dead(),
                   .has_ranks_elsewhere = ranks_.is_part_of_meeting(),
                   .newest_quiet = ranks_.newest_quiet(timing::kQuietRank)};
  for (const auto& [number, rank] : ranks_.by_number()) tick.ranks.push_back(number);
  tell(std::move(tick));
}

bool Member::look_for_company() {
  if (!has_company()) tell(event::CompanySought{exchange_->has_other_node()});
  return has_company();
}

report::Text Member::step() {
  tick();
  const auto printer = ranks_.by_number().find(coordinator_.round().printer);
  if (printer != ranks_.by_number().end() && !printer->second.is_waiting())
    text_to_print_.append(std::exchange(verdict_for_rank_, {}));
  return std::exchange(text_to_print_, {});
}

void Member::consider(const analysis::Job& node, const analysis::Diagnosis& finding) {
  tell(event::Reviewed{nodes::summarize_node(node, finding)});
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
  if (is_new) tell(event::RankHeld{});
  return !coordinator_.may_release_ranks() && common::now() - first < limit;
}

std::string Member::take_verdict_for(int rank) {
  return rank == coordinator_.round().printer ? std::exchange(verdict_for_rank_, {}) : "";
}

report::Text Member::conclude(const analysis::Job& node, bool repeat) {
  mark_as_lingering(live_folder_, setup_.world_size);
  ended_node_ = &node;
  repeats_verdict_ = repeat;
  const bool has_failure = analysis::has_failed_rank(node);
  tell(event::RanksEnded{has_failure, has_failure && fleet_.is_on()});
  while (!coordinator_.has_left()) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(timing::kLingerTick));
    tick();
  }
  ended_node_ = nullptr;
  return report::Text(std::exchange(verdict_for_rank_, {})) + std::exchange(text_to_print_, {});
}

void Member::leave() {
  exchange_->close();
  withdraw_recent_operations(answer_to(0));
}

// ---- Every node's tasks

analysis::Job Member::load_node() const { return analysis::load_job({&live_folder_, 1}); }

void Member::perform(const task::Introduce& introduce) {
  publish_recent_operations(answer_to(introduce.round), load_node());
}

void Member::perform(const task::WithdrawIntroduction& /*withdraw*/) {
  withdraw_recent_operations(answer_to(0));
}

void Member::perform(const task::Answer& answer) {
  analysis::Job node = load_node();
  if (node.ranks.empty()) return;
  bool has_changed = take_due_snapshots(node, true);
  if (const analysis::Record* stuck = node.find(answer.rank_to_signal))
    has_changed = request_snapshots({&stuck, 1}, true) || has_changed;
  if (has_changed) node = load_node();
  const auto publish =
      answer.with_whole_records ? publish_whole_records : publish_recent_operations;
  results_.emplace_back(event::Answered{answer.round, publish(answer_to(answer.round), node),
                                        nodes::list_waits(node)});
}

void Member::perform(const task::SaveRecords& save) {
  results_.emplace_back(event::Saved{publish_whole_records(answer_to(save.round), *ended_node_)});
}

void Member::perform(const task::PrintThroughRank& print) { verdict_for_rank_ = print.verdict; }

void Member::perform(const task::FollowLeadersOutcome& /*follow*/) {
  fleet_.follow_leader(job_folder_);
}

// ---- A leader's tasks

void Member::perform(const task::StartLeading& start) {
  const auto already_saved = [](const analysis::Job& job) { return job.folder; };
  lead_ = std::make_unique<Lead>(Lead{.announcer = {symbolizer_, fleet_, already_saved}});
  lead_->announcer.note_printed_verdict(start.printed_verdict);
}

void Member::perform(const task::StopLeading& /*stop*/) { lead_.reset(); }

void Member::perform(const task::Judge& judge) {
  lead_->finding = {};
  lead_->job = {};  // Two at once might not fit.
  lead_->job = analysis::load_job({&job_folder_, 1}, {.round = judge.round});
  nodes::Judgement judgement;
  if (!lead_->job.ranks.empty()) {
    lead_->finding = diagnose_in_depth(lead_->job, limits_for(lead_->job));
    judgement = nodes::summarize_job(lead_->job, lead_->finding);
  }
  // `ranktrace run` prints the verdict after the launcher's log has ended.
  if (is_under_run()) judgement.last_rank_in_log = nodes::kNoRank;
  results_.emplace_back(event::Judged{std::move(judgement)});
}

void Member::perform(const task::TellFleetEarly& /*tell*/) {
  lead_->announcer.tell_early(lead_->job, lead_->finding);
}

void Member::perform(const task::WriteVerdict& /*write*/) {
  Announcer& announcer = lead_->announcer;
  announcer.note_printed_verdict(
      announcer.publish(lead_->job, announcer.make_verdict(lead_->job, lead_->finding)).plain());
  results_.emplace_back(event::VerdictWritten{announcer.printed_verdict()});
}

void Member::perform(const task::Announce& /*announce*/) {
  text_to_print_ += lead_->announcer.review(lead_->job, lead_->finding);
  results_.emplace_back(event::Announced{lead_->announcer.printed_verdict()});
}

void Member::perform(const task::AnnounceAbort& /*announce*/) { text_to_print_ += render_abort(); }

void Member::perform(const task::Conclude& /*conclude*/) {
  text_to_print_ += lead_->announcer.conclude(lead_->job, lead_->finding, repeats_verdict_);
  results_.emplace_back(event::Concluded{lead_->announcer.printed_verdict()});
}

}  // namespace ranktrace::watcher
