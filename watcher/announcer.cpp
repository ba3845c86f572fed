#include "watcher/announcer.h"

#include <fmt/format.h>

#include "analysis/knowledge/evidence.h"
#include "common/clock.h"
#include "common/files.h"
#include "common/settings.h"
#include "common/timing.h"
#include "report/text/report_text.h"
#include "watcher/root_cause.h"

namespace ranktrace::watcher {
namespace {

using analysis::Diagnosis;
using analysis::Job;
using report::Text;
using report::Verdict;
namespace setting = common::setting;

// The job may yet get over it, so it gets a notice and no verdict.
bool is_long_wait(const Job& job, const Diagnosis& finding) {
  return finding.duration != 0 && !finding.is_proved() && !is_falling_apart(job);
}

uint64_t count_failed_operations(const Job& job) {
  uint64_t count = 0;
  for (const analysis::Record& rank : job.ranks) count += rank.failed_operations;
  return count;
}

// The launcher may be on another host, and then nothing reaches its log once the ranks are gone.
// The job's store ends with its launcher too, and in a container so does this watcher.
bool is_losing_log(const Job& job) {
  const analysis::Record& first = job.ranks.front();
  return job.spans_nodes() && has_failed_rank(job) &&
         (is_abrupt(first.identity.launcher) || first.is_summary());
}

// A headline may change with the verdict, and that is no reason to print the same stacks again.
std::string details_of(report::RankReport report) {
  report.headline.clear();
  return render_for_log(report).plain();
}

}  // namespace

Text render_for_log(const report::RankReport& report) {
  return report::render_rank_report(report, common::is_on(setting::kFull),
                                    report::rank_prefix(report.rank->rank()));
}

bool is_mere_imbalance(const Diagnosis& finding) {
  const auto* straggler = finding.as<analysis::found::Straggler>();
  return straggler != nullptr && !straggler->halves_speed;
}

bool is_abrupt(record::Launcher launcher) {
  return launcher != record::Launcher::torchrun && launcher != record::Launcher::unknown;
}

Text render_abort() {
  report::Lines lines(report::kJobPrefix);
  lines.add(0, fmt::format("ending the job with status {}, as RANKTRACE_ON_HANG=abort asks",
                           common::kExitOnHang));
  return lines.text();
}

Text Announcer::review(const Job& job, const Diagnosis& finding) {
  Text notice = review_long_wait(job, finding);
  if (std::exchange(suspects_, {finding.kind, finding.culprits}) != suspects_)
    suspected_since_ = common::now();
  if (!finding.shows_trouble()) fleet_.tell_recovery(job);
  if (common::now() - suspected_since_ >= timing::kEarlyVerdictDelay) tell_early(job, finding);

  // Without a majority so far, the ranks that are still to come may make one.
  const bool is_final =
      finding.is_hang || (!finding.culprits.empty() && (finding.is_proved() || is_losing_log(job)));
  // After a timeout on a GPU, the abort may block, and the job would never come to its last words.
  const bool is_given_up = finding.duration != 0 && !has_failed_rank(job);
  const bool is_worth_saying = (finding.is_proved() || !finding.culprits.empty() || is_given_up ||
                                finding.kind == analysis::Kind::bad_value) &&
                               !is_long_wait(job, finding);
  if (!is_worth_saying || suspected_since_ == INT64_MAX ||
      (!is_final && common::now() - suspected_since_ < timing::kUnprovedVerdictDelay))
    return notice;
  suspected_since_ = INT64_MAX;
  if (is_mere_imbalance(finding)) {
    tell_only_fleet(job, finding);
    return notice;
  }
  const Verdict verdict = make_verdict(job, finding);
  const Text text = publish(job, verdict);
  if (is_printed(job, verdict, text)) return notice;
  printed_verdict_ = text.plain();
  return notice + new_report(verdict) + text;
}

Text Announcer::review_long_wait(const Job& job, const Diagnosis& finding) {
  const bool lasts = is_long_wait(job, finding);
  const int64_t before =
      std::exchange(noticed_wait_, lasts ? std::max<int64_t>(finding.duration, 1) : 0);
  const bool has_cleared = before != 0 && (lasts ? finding.duration < before / 2
                                                 : !finding.shows_trouble() ||
                                                       finding.kind == analysis::Kind::straggler);
  Text text = has_cleared ? render_end_of_wait(job) : Text();
  if (has_cleared) fleet_.tell_recovery(job);
  if (!lasts || (before != 0 && !has_cleared)) return text;
  failures_at_notice_ = count_failed_operations(job);
  const Verdict verdict = make_verdict(job, finding);
  const Text notice = report::render_verdict(verdict, {}, "notice");
  fleet_.tell_notice(job, verdict, notice);
  return text + new_report(verdict) + notice;
}

Text Announcer::render_end_of_wait(const Job& job) const {
  report::Lines lines(report::kJobPrefix);
  lines.add(0, count_failed_operations(job) > failures_at_notice_
                   ? "the long wait was given up after a timeout or an error, and the job goes on"
                   : "the long wait has ended, and the job goes on");
  return lines.text();
}

Text Announcer::new_report(const Verdict& verdict) {
  if (!verdict.report || (verdict.report->errors.empty() && verdict.report->stack.empty()) ||
      verdict.report->rank->reports_printed != 0)
    return {};
  // A rank that has asked is printing its own.
  const bool may_be_printing =
      verdict.report->rank->reports_wanted != 0 && verdict.report->rank->observed.death_time == 0;
  if (may_be_printing) return {};
  const std::string before = std::exchange(printed_details_, details_of(*verdict.report));
  const bool is_new = printed_details_ != before || verdict.report->rank->reports_wanted != 0;
  if (is_new && verdict.report->rank->is_summary()) {
    distant_witness_ = verdict.report->rank->rank();
    return {};
  }
  return is_new ? render_for_log(*verdict.report) : Text();
}

Text Announcer::give_details(const Job& job, const Diagnosis& finding) {
  if (finding.witness == nullptr || finding.witness->is_summary()) return {};
  const Verdict verdict = make_verdict(job, finding);
  if (!is_long_wait(job, finding)) write_root_cause(verdict);
  return new_report(verdict);
}

void Announcer::note_printed_report(const report::RankReport& report) {
  printed_details_ = details_of(report);
}

// The nodes of a job end one by one, and each changes the verdict's details.
bool Announcer::is_printed(const Job& job, const Verdict& verdict, const Text& text) const {
  return job.spans_nodes() ? printed_verdict_.starts_with(report::render_headline(verdict).plain())
                           : printed_verdict_ == text.plain();
}

Text Announcer::conclude(const Job& job, const Diagnosis& finding, bool repeat) {
  const bool is_healthy = !finding.shows_trouble();
  const bool is_quiet = is_healthy || is_mere_imbalance(finding);
  Text cleared = is_quiet && noticed_wait_ != 0 ? render_end_of_wait(job) : Text();
  if (is_healthy) fleet_.tell_recovery(job);
  if (is_quiet && printed_verdict_.empty()) {
    if (!is_healthy) tell_only_fleet(job, finding);
    return cleared;
  }
  const Verdict verdict = make_verdict(job, finding);
  const Text text = publish(job, verdict);
  const Text report = new_report(verdict);
  const bool is_news = repeat || !is_printed(job, verdict, text) || !report.empty();
  printed_verdict_ = text.plain();
  return cleared + report + (is_news ? text : Text());
}

Verdict Announcer::make_verdict(const Job& job, const Diagnosis& finding) {
  symbolizer_.set_deadline(common::now() + std::max(common::duration_of(setting::kReportSeconds),
                                                    timing::kLeastSymbolizing));
  return report::make_verdict(job, finding, symbolizer_);
}

void Announcer::tell_only_fleet(const Job& job, const Diagnosis& finding) {
  if (!fleet_.is_on()) return;
  const Verdict verdict = make_verdict(job, finding);
  fleet_.tell_verdict(job, verdict, report::render_verdict(verdict));
}

void Announcer::tell_early(const Job& job, const Diagnosis& finding) {
  if (fleet_.wants_early_verdict(job, finding))
    fleet_.tell_early_verdict(job, finding, make_verdict(job, finding));
}

Text Announcer::publish(const Job& job, const Verdict& verdict) {
  write_root_cause(verdict);
  std::string shown = keep_(job);
  if (shown == job.folder) {
    common::replace_file(
        job.folder + "/report.txt",
        report::render_report(job, verdict, common::is_on(setting::kFull)).plain());
    if (const std::string here = job.ranks.front().start_folder + "/"; shown.starts_with(here))
      shown.erase(0, here.size());
  }
  Text text = report::render_verdict(verdict, shown);
  fleet_.tell_verdict(job, verdict, text);
  return text;
}

}  // namespace ranktrace::watcher
