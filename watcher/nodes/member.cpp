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
#include "watcher/nodes/judgement.h"

namespace ranktrace::watcher {

namespace event = nodes::event;
namespace task = nodes::task;

Member::Member(std::unique_ptr<Venue> venue, std::string live_folder, LiveRanks& ranks,
               analysis::Symbolizer& symbolizer, Fleet& fleet)
    : venue_(std::move(venue)),
      live_folder_(std::move(live_folder)),
      ranks_(ranks),
      symbolizer_(symbolizer),
      fleet_(fleet),
      setup_{ranks.identity()->rank, ranks.identity()->world_size, common::aborts_on_hang(),
             venue_->is(Venue::Kind::working_folder)},
      coordinator_(setup_, common::now()),
      own_reports_(symbolizer, fleet, {}) {
  fleet_.set_venue(venue_.get());
}

void Member::tell(nodes::Event event) {
  results_.push_back(std::move(event));
  while (!results_.empty()) {
    const std::vector<nodes::Event> events = std::exchange(results_, {});
    for (const nodes::Action& action : coordinator_.step(common::now(), events)) {
      if (const auto* work = std::get_if<nodes::Task>(&action)) {
        std::visit([this](const auto& each) { perform(each); }, *work);
      } else if (auto result =
                     nodes::perform(venue_->exchange(), std::get<nodes::Request>(action))) {
        results_.push_back(std::move(*result));
      }
    }
    if (results_.empty() && !is_cut_off_ && venue_->is_lost()) {
      is_cut_off_ = true;
      results_.emplace_back(event::CutOff{});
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
  if (!has_company()) tell(event::CompanySought{venue_->exchange().has_other_node()});
  return has_company();
}

// Only in RANKTRACE_DIR do the nodes show up before their ranks can fail together.
bool Member::expects_company() const {
  return !venue_->is(Venue::Kind::shared_folder) && !is_cut_off_ &&
         common::now() - start_time_ < timing::kHoldForOtherNodes;
}

bool Member::wait_for_company(bool has_failure) {
  while (!look_for_company() && has_failure && expects_company())
    std::this_thread::sleep_for(std::chrono::nanoseconds(timing::kLeaderBusyLook));
  return has_company();
}

bool Member::has_word_spread() const {
  return venue_->outlives_ranks() || !has_led() ||
         common::now() - last_speech_time_ >=
             timing::kWordSpreads + timing::shortest_listening(setup_.world_size);
}

// Anybody may have written to the store. So the node must be in the very wait that it has reported,
// and that for long.
bool Member::do_own_ranks_hang() const {
  const std::vector<nodes::RankWait> waits = nodes::list_waits(load_node());
  const auto is_as_answered = [&](const nodes::RankWait& wait) {
    return wait.duration >= timing::kOwnProofOfHang &&
           std::ranges::any_of(answered_waits_, [&](const nodes::RankWait& answered) {
             return answered.rank == wait.rank && answered.position == wait.position;
           });
  };
  return std::ranges::any_of(waits, is_as_answered);
}

bool Member::is_told_to_end_job() const {
  if (!round().ends_job || venue_->is_private()) return round().ends_job;
  return setup_.ends_job_on_hang && has_word_spread() &&
         ranks_.newest_quiet(timing::kOwnProofOfHang - timing::kQuietRank) != 0 &&
         do_own_ranks_hang();
}

// Imbalance is often meant, and only a folder that the user has chosen is to be troubled with it.
bool Member::is_worth_a_round(const analysis::Diagnosis& finding) const {
  return finding.shows_trouble() &&
         (venue_->is(Venue::Kind::shared_folder) || !is_mere_imbalance(finding));
}

report::Text Member::step() {
  tick();
  const auto printer = ranks_.by_number().find(coordinator_.round().printer);
  if (printer != ranks_.by_number().end() && !printer->second.is_waiting())
    text_to_print_.append(std::exchange(verdict_for_rank_, {}));
  return std::exchange(text_to_print_, {});
}

void Member::consider(const analysis::Job& node, const analysis::Diagnosis& finding) {
  nodes::NodeSummary summary = nodes::summarize_node(node, finding);
  if (!is_worth_a_round(finding)) summary.suspicion = {};
  // In a container, this watcher may not live to see the round.
  if (!venue_->outlives_ranks() &&
      std::exchange(published_failures_, summary.failure_count) < summary.failure_count)
    venue_->publish(node, analysis::Extent::whole, round().number);
  tell(event::Reviewed{std::move(summary)});
}

bool Member::holds(const std::vector<int>& ranks, int64_t limit) {
  if (!expects_company() && !look_for_company()) return false;
  int64_t first = INT64_MAX;
  bool is_new = false;
  for (const int number : ranks) {
    LiveRanks::Rank& rank = ranks_.by_number().at(number);
    is_new = rank.note_wait() || is_new;
    first = std::min(first, rank.waiting_since);
  }
  if (is_new) tell(event::RankHeld{});
  const bool may_release = is_cut_off_ || (coordinator_.may_release_ranks() && has_word_spread());
  return !may_release && common::now() - first < limit;
}

std::string Member::take_verdict_for(int rank) {
  return rank == coordinator_.round().printer ? std::exchange(verdict_for_rank_, {}) : "";
}

report::Text Member::conclude(const analysis::Job& node, const analysis::Diagnosis& finding,
                              bool repeat) {
  mark_as_lingering(live_folder_, setup_.world_size);
  ended_node_ = &node;
  repeats_verdict_ = repeat;
  const bool has_failure = analysis::has_failed_rank(node);
  const bool has_trouble = has_failure || is_worth_a_round(finding);
  // The store may end at any moment now. A healthy job does not load it with a last round.
  tell(venue_->outlives_ranks() ? event::RanksEnded{has_failure, has_failure && fleet_.is_on()}
                                : event::RanksEnded{has_failure, has_trouble, has_trouble});
  const bool wants_records =
      has_trouble || node.ranks.front().has(record::format::kKeepWhenHealthy);
  if (wants_records && !venue_->keep(live_folder_, round().number)) has_saved_ = false;
  while (!coordinator_.has_left()) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(timing::kLingerTick));
    tick();
  }
  ended_node_ = nullptr;
  if (!coordinator_.has_saved() && !venue_->outlives_ranks()) is_cut_off_ = true;
  if (!coordinator_.has_saved() && venue_->outlives_ranks()) has_saved_ = false;
  if (has_led() && round().verdict.empty() && !has_failure && setup_.do_nodes_join_late) {
    const auto nodes = venue_->exchange().read_attendance();
    if (nodes && std::ranges::all_of(*nodes, &nodes::Attendance::has_ended)) venue_->discard();
  }
  return report::Text(std::exchange(verdict_for_rank_, {})) + std::exchange(text_to_print_, {});
}

void Member::leave() {
  venue_->exchange().close();
  venue_->withdraw();
}

// ---- Every node's tasks

analysis::Job Member::load_node() const { return analysis::load_job({&live_folder_, 1}); }

void Member::perform(const task::Introduce& introduce) {
  venue_->publish(load_node(), analysis::Extent::identity, introduce.round);
}

void Member::perform(const task::WithdrawIntroduction& /*withdraw*/) { venue_->withdraw(); }

void Member::perform(const task::Answer& answer) {
  analysis::Job node = load_node();
  if (node.ranks.empty()) return;
  bool has_changed = take_due_snapshots(node, true);
  if (const analysis::Record* stuck = node.find(answer.rank_to_signal))
    has_changed = request_snapshots({&stuck, 1}, true) || has_changed;
  if (has_changed) node = load_node();
  const auto extent =
      answer.with_whole_records ? analysis::Extent::whole : analysis::Extent::recent;
  answered_waits_ = nodes::list_waits(node);
  results_.emplace_back(
      event::Answered{answer.round, venue_->publish(node, extent, answer.round), answered_waits_});
}

void Member::perform(const task::SaveRecords& save) {
  results_.emplace_back(event::Saved{venue_->publish_last(*ended_node_, save.round)});
}

void Member::perform(const task::PrintThroughRank& print) { verdict_for_rank_ = print.verdict; }

void Member::perform(const task::HearSpeech& speech) {
  last_speech_time_ = common::now();
  if (speech.is_about_own_rank && !venue_->is_private()) {
    const analysis::Job job = venue_->gather(speech.round, &live_folder_);
    if (!job.ranks.empty())
      text_to_print_ =
          own_reports_.give_details(job, diagnose(job, limits_for(job))) + text_to_print_;
  }
  if (speech.has_verdict && !has_led()) has_saved_ = venue_->keep(live_folder_, speech.round);
}

void Member::perform(const task::FollowLeadersOutcome& /*follow*/) { fleet_.follow_leader(); }

// ---- A leader's tasks

void Member::perform(const task::StartLeading& start) {
  const auto keep = [this](const analysis::Job& job) {
    has_saved_ = venue_->keep(live_folder_, lead_->round);
    return has_saved_ ? job.folder : live_folder_;
  };
  lead_ = std::make_unique<Lead>(Lead{.announcer = {symbolizer_, fleet_, keep}});
  lead_->announcer.note_printed_verdict(start.printed_verdict);
}

void Member::perform(const task::StopLeading& /*stop*/) { lead_.reset(); }

void Member::perform(const task::Judge& judge) {
  lead_->finding = {};
  lead_->job = {};  // Two at once might not fit.
  lead_->job = venue_->gather(judge.round, nullptr);
  lead_->round = judge.round;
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
  results_.emplace_back(
      event::Announced{lead_->announcer.printed_verdict(),
                       lead_->announcer.take_distant_witness().value_or(nodes::kNoRank)});
}

void Member::perform(const task::AnnounceAbort& /*announce*/) { text_to_print_ += render_abort(); }

void Member::perform(const task::Conclude& /*conclude*/) {
  text_to_print_ += lead_->announcer.conclude(lead_->job, lead_->finding, repeats_verdict_);
  results_.emplace_back(
      event::Concluded{lead_->announcer.printed_verdict(),
                       lead_->announcer.take_distant_witness().value_or(nodes::kNoRank)});
}

}  // namespace ranktrace::watcher
