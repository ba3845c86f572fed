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

}  // namespace

Attempt::Attempt(std::string folder)
    : folder_(std::move(folder)),
      ranks_(folder_),
      symbolizer_(common::is_on(setting::kSymbolize)),
      fleet_(folder_),
      announcer_(symbolizer_, fleet_, [this](const Job& job) { return keep(job); }) {}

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
  if (has_company()) {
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
  if (!has_company() && fleet_.wants_early_verdict(job, finding))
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
  if (!finding.culprits.empty() || !member_) return report::render_victim(report, finding);
  return report::render_victim(report, {.culprits = member_->culprits()});
}

Text Attempt::review() {
  Job job = load();
  if (job.ranks.empty()) return {};
  const Diagnosis finding = diagnose_live(job);
  sample_if_suspect(job);
  note_core_waits(job);
  if (member_) member_->consider(job, finding);
  if (has_company()) return {};
  is_hanging_ = finding.is_hang;
  return announcer_.review(job, finding);
}

Text Attempt::meet_other_nodes() {
  if (!member_ && ranks_.is_part_of_meeting()) {
    const std::string shared(record::read_link(record::shared_link(folder_)));
    if (!shared.empty())
      member_ = std::make_unique<Member>(shared, folder_, ranks_, symbolizer_, fleet_);
  }
  return member_ ? member_->step() : Text();
}

void Attempt::act_on_hang() {
  const bool is_called_for = member_ && member_->is_told_to_end_job();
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
  const Diagnosis finding = diagnose(job, limits_for(job));
  if (member_ && member_->look_for_company()) {
    Text text = member_->conclude(job, repeat);
    is_only_copy_ = !member_->has_saved();
    if (member_->has_led()) saved_folder_ = job.folder;
    return text;
  }
  if (member_) member_->leave();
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
  if (!job.ranks.empty())
    job.folder = member_ ? member_->job_folder() : job.ranks.front().save_folder;
  return job;
}

std::string Attempt::keep(const Job& job) {
  is_only_copy_ = !record::save_records(folder_, job.folder, analysis::frame_keeper());
  return is_only_copy_ ? folder_ : job.folder;
}

}  // namespace ranktrace::watcher
