#include "watcher/attempt.h"

#include <fmt/format.h>

#include <filesystem>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/knowledge/symptoms.h"
#include "analysis/load/frame_keeper.h"
#include "analysis/load/load.h"
#include "analysis/rules/diagnose.h"
#include "common/output.h"
#include "common/settings.h"
#include "common/timing.h"
#include "record/live/presumed_records.h"
#include "report/text/report_text.h"
#include "report/verdict/rank_report.h"
#include "watcher/handover.h"
#include "watcher/live/live_evidence.h"
#include "watcher/live/questions.h"
#include "watcher/nodes/judgement.h"
#include "watcher/root_cause.h"

namespace ranktrace::watcher {
namespace {

using analysis::Diagnosis;
using analysis::Job;
using analysis::Record;
using report::Text;
using report::Verdict;
namespace format = record::format;
namespace setting = common::setting;

// On a full disk, an empty reply still lets the rank go.
void send_reply(std::string_view path, std::string_view text) {
  if (common::replace_file(path, text)) return;
  common::write_on_new_line(STDERR_FILENO, text);
  common::replace_file(path, "");
}

bool is_settled(const Job& job, const Diagnosis& finding, const Record& asking) {
  if (finding.culprits.empty()) return false;
  // The Xid event may trail the fault.
  if (analysis::open_fault(asking) != nullptr && asking.gpu.xids.empty()) return false;
  if (finding.witness != &asking || !is_abrupt(asking.identity.launcher)) return true;
  return std::all_of(job.ranks.begin(), job.ranks.end(), [&](const Record& rank) {
    const analysis::Operation* open = analysis::open_operation(rank);
    return analysis::fate_of(rank) != analysis::Fate::running ||
           (open != nullptr && !analysis::has_completed(asking, *open));
  });
}

bool shows_lasting_trouble(const Job& node, const Diagnosis& finding) {
  const int64_t stall = limits_for(node).stall_time;
  return (finding.shows_trouble() && !is_mere_imbalance(finding)) ||
         std::ranges::any_of(nodes::list_waits(node), [&](const nodes::RankWait& wait) {
           return wait.duration >=
                  (wait.is_for_start ? stall : std::min(stall, timing::kWaitWorthWriting));
         });
}

}  // namespace

Attempt::Attempt(std::string folder)
    : folder_(std::move(folder)),
      ranks_(folder_),
      symbolizer_(common::is_on(setting::kSymbolize)),
      fleet_(folder_),
      announcer_(symbolizer_, fleet_, [this](const Job& job) { return keep(job); }),
      venues_(folder_, ranks_) {}

Diagnosis Attempt::diagnose_live(Job& job) const {
  if (take_due_snapshots(job)) job = load();
  Diagnosis finding = diagnose(job, limits_for(job));
  if (announcer_.has_noticed_wait() || !insist_on_snapshot(finding)) return finding;
  job = load();
  return diagnose(job, limits_for(job));
}

bool Attempt::answer_ranks() {
  answer_questions(folder_, ranks_, symbolizer_);
  const auto is_waiting = [](const auto& entry) { return entry.second.is_waiting(); };
  std::vector<int> waiting;
  for (const auto& entry : ranks_.by_number()) {
    if (is_waiting(entry)) waiting.push_back(entry.first);
  }
  if (waiting.empty()) return false;

  const int64_t patience = common::duration_of(setting::kReportSeconds);
  if (member_ && member_->holds(waiting, std::min(timing::kHoldForOtherNodes, patience / 2)))
    return true;
  Job job = load();
  const Diagnosis finding = diagnose_live(job);
  for (const int number : waiting) {
    LiveRanks::Rank& rank = ranks_.by_number().at(number);
    const Record* record = job.find(number);
    rank.note_wait();
    const bool has_time =
        common::now() - rank.waiting_since < std::min(timing::kHoldForPeers, patience / 4);
    if (record != nullptr && has_time && !is_settled(job, finding, *record)) continue;
    rank.reports_answered = rank.header->reports_wanted;
    symbolizer_.set_deadline(rank.waiting_since + patience * (has_company() ? 7 : 6) / 8);
    if (record != nullptr && analysis::fatal_error(*record) != nullptr) {
      send_reply(record::reply_path(folder_, number),
                 reply_for(job, finding, *record).plain() +
                     (member_ ? member_->take_verdict_for(number) : ""));
    }
  }
  return std::any_of(ranks_.by_number().begin(), ranks_.by_number().end(), is_waiting);
}

Text Attempt::reply_for_witness(const Job& job, const Diagnosis& finding) {
  const Verdict verdict = report::make_verdict(job, finding, symbolizer_);
  Text report = render_for_log(*verdict.report);
  announcer_.note_printed_report(*verdict.report);
  if (is_for_leader(finding)) {
    write_root_cause(verdict);
    fleet_.stand_in_for_leader(verdict);
    return report;
  }
  const Text text = announcer_.publish(job, verdict);
  if (!is_abrupt(finding.witness->identity.launcher) || is_under_run()) return report;
  announcer_.note_printed_verdict(text.plain());
  return report + text;
}

Text Attempt::reply_for(const Job& job, const Diagnosis& finding, const Record& rank) {
  if (finding.witness == &rank && !finding.culprits.empty()) return reply_for_witness(job, finding);
  // A killed culprit cannot ask, and torchrun is about to look for its file.
  if (!finding.culprits.empty() && needs_root_cause(*finding.witness)) {
    write_root_cause(report::make_verdict(job, finding, symbolizer_));
  }
  if (!is_for_leader(finding) && fleet_.wants_early_verdict(job, finding))
    fleet_.tell_early_verdict(job, finding, report::make_verdict(job, finding, symbolizer_));
  const analysis::Error& error = *analysis::fatal_error(rank);
  const bool is_culprit = finding.blames(rank.rank());
  auto report =
      report::make_rank_report(job, rank, &error, analysis::last_communication(rank), symbolizer_);
  const auto* input = finding.as<analysis::found::BadInput>();
  const bool got_nan = input != nullptr && !finding.culprits.empty() &&
                       std::ranges::binary_search(input->failed, rank.rank());
  if (!is_culprit && !got_nan && !analysis::is_symptom(rank, error)) return render_for_log(report);
  // A victim's error may surface anywhere, such as in its handler for SIGTERM.
  if (const analysis::Operation* open = analysis::open_operation(rank);
      open != nullptr && !is_culprit) {
    report.location = report::site_of(rank, *open, symbolizer_);
  }
  if (!finding.culprits.empty()) return report::render_victim(report, finding);
  return report::render_victim(report,
                               {.culprits = (member_ ? member_->round() : last_round_).culprits});
}

Text Attempt::review() {
  Job job = load();
  if (job.ranks.empty()) return {};
  const Diagnosis finding = diagnose_live(job);
  sample_if_suspect(job);
  note_core_waits(job);
  has_trouble_ =
      !has_company() && ranks_.has_ranks_elsewhere() && shows_lasting_trouble(job, finding);
  if (member_) member_->consider(job, finding);
  // In a container, this watcher may not live to hear the leader.
  if (has_company() && !member_->venue().outlives_ranks() && !finding.culprits.empty() &&
      fleet_.wants_stand_in(job))
    fleet_.stand_in_for_leader(announcer_.make_verdict(job, finding));
  if (is_for_leader(finding)) return {};
  is_hanging_ = finding.is_hang;
  return announcer_.review(job, finding);
}

// A node that is cut off adds nothing to what the leader has said of the job's end.
bool Attempt::is_for_leader(const Diagnosis& finding) const {
  return has_company() || (last_round_.speech.explains_end &&
                           (finding.culprits.empty() || !last_round_.verdict.empty()));
}

void Attempt::look_for_venue() {
  using Need = VenueFinder::Need;
  // The nodes may have met before any rank of this one failed.
  if (ranks_.has_failure()) venues_.tell_launcher();
  if (has_company() || (member_ && member_->venue().is(Venue::Kind::store))) return;
  auto venue = venues_.find(ranks_.has_failure() ? Need::failure
                            : has_trouble_       ? Need::trouble
                            : ranks_.all_dead()  ? Need::last_look
                                                 : Need::none);
  if (!venue) return;
  if (member_) member_->leave();
  member_.reset();
  last_round_ = {};
  member_ = std::make_unique<Member>(std::move(venue), folder_, ranks_, symbolizer_, fleet_);
}

void Attempt::part_from_others() {
  last_round_ = member_->round();
  has_led_ = member_->has_led();
  if (member_->venue().is(Venue::Kind::store) && !last_round_.speech.explains_end)
    ranks_.note_store_loss(venues_.store_loss());
  member_.reset();
}

Text Attempt::meet_other_nodes() {
  look_for_venue();
  if (!member_) return {};
  Text text = member_->step();
  if (member_->is_cut_off()) part_from_others();
  return text;
}

void Attempt::act_on_hang() {
  const bool is_called_for = !was_ended_ && member_ && member_->is_told_to_end_job();
  if (!(is_called_for || (is_hanging_ && common::aborts_on_hang())) ||
      std::exchange(was_ended_, true))
    return;
  if (!is_called_for) common::write_on_new_line(STDERR_FILENO, render_abort().plain());
  tell_run_of_hang();
  end_hanging_job(load());
}

Text Attempt::conclude(bool repeat) {
  const Job job = load();
  if (job.ranks.empty()) return {};
  Text text = last_words(job, repeat);
  fleet_.conclude(job);
  return text;
}

Text Attempt::last_words(const Job& job, bool repeat) {
  if (!member_) return conclude_alone(job, repeat);
  if (!member_->wait_for_company(analysis::has_failed_rank(job))) {
    member_->leave();
    if (member_->is_cut_off()) ranks_.note_store_loss(venues_.store_loss());
    Text text = conclude_alone(load(), repeat);
    if (saved_folder_.empty()) member_->discard_meeting();
    return text;
  }
  Text text = member_->conclude(job, diagnose(job, limits_for(job)), repeat);
  if (member_->is_cut_off()) {
    part_from_others();
    return text + conclude_alone(load(), repeat && text.empty());
  }
  is_only_copy_ = !member_->has_saved();
  if (member_->has_led()) saved_folder_ = job.folder;
  return text;
}

Text Attempt::conclude_alone(const Job& job, bool repeat) {
  const Diagnosis finding = diagnose(job, limits_for(job));
  if (!has_company() && is_for_leader(finding)) {
    saved_folder_ = keep(job);
    return Text(repeat && has_led_ ? last_round_.verdict : "");
  }
  Text text = announcer_.conclude(job, finding, repeat);
  const bool is_kept = !announcer_.printed_verdict().empty();
  if (!is_kept && !job.ranks.front().has(format::kKeepWhenHealthy)) return text;
  saved_folder_ = job.folder;
  if (is_kept || keep(job) == job.folder) return text;
  report::Lines lines(report::kJobPrefix);
  lines.add(0, fmt::format("the records could not be saved in {} ({}), so they stay in {}",
                           job.folder, std::strerror(errno), folder_));
  return text + lines.text();
}

void Attempt::remove() {
  const std::string_view root = common::folder_of(folder_);
  for (const auto& [number, rank] : ranks_.by_number())
    unlink(record::pid_link(root, rank.header->identity.pid).c_str());
  const auto folder = common::Path::of(folder_);
  record::for_each_presumed(folder, [&](const record::Presumed& presumed) {
    if (!is_only_copy_) record::remove_presumed(folder, presumed);
  });
  std::error_code ignored;
  if (is_only_copy_) {
    std::filesystem::remove(record::bell_path(folder_).view(), ignored);
  } else {
    std::filesystem::remove_all(folder_, ignored);
  }
}

Job Attempt::load() const {
  Job job = analysis::load_job({&folder_, 1});
  if (job.ranks.empty()) return job;
  job.folder = record::read_link(record::shared_link(folder_));
  if (job.folder.empty()) job.folder = job.ranks.front().save_folder;
  return job;
}

std::string Attempt::keep(const Job& job) {
  // The folder may hold other nodes' answers, which a copy without a round would outdate.
  const uint32_t round = last_round_.speech.round;
  is_only_copy_ = !record::save_records(folder_, job.folder, analysis::frame_keeper(), round);
  return is_only_copy_ ? folder_ : job.folder;
}

}  // namespace ranktrace::watcher
