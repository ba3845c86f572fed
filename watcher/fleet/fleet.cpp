#include "watcher/fleet/fleet.h"

#include <fstream>

#include "analysis/knowledge/evidence.h"
#include "analysis/load/load.h"
#include "common/files.h"
#include "common/timing.h"
#include "record/live/shared_folder.h"
#include "report/text/report_text.h"
#include "watcher/fleet/metrics.h"
#include "watcher/fleet/otlp.h"

namespace ranktrace::watcher {
namespace {

using analysis::Finding;
using analysis::Job;
using analysis::Kind;
using report::Verdict;

Outcome outcome_of(const Verdict& verdict, bool has_failed, const report::Text& text) {
  return {.kind = verdict.kind,
          .culprits = verdict.culprits,
          .step = verdict.step,
          .has_failed = has_failed,
          .text = text.without(report::Style::prefix)};
}

}  // namespace

void Fleet::tell_verdict(const Job& job, const Verdict& verdict, const report::Text& text) {
  if (!is_on()) return;
  share(job, outcome_of(verdict, has_failed_rank(job), text));
  log_event(job, verdict, false);
}

void Fleet::tell_notice(const Job& job, const Verdict& verdict, const report::Text& text) {
  if (!is_on()) return;
  Outcome outcome = outcome_of(verdict, false, text);
  outcome.is_notice = true;
  share(job, std::move(outcome));
}

void Fleet::tell_recovery(const Job& job) {
  if (outcome_.kind != Kind::healthy && !outcome_.has_failed) share(job, {});
}

bool Fleet::wants_early_verdict(const Job& job, const Finding& finding) const {
  return is_on() && finding.shows_trouble() &&
         std::pair(finding.kind, finding.culprits) != early_suspects_ && has_failed_rank(job);
}

void Fleet::tell_early_verdict(const Job& job, const Finding& finding, const Verdict& verdict) {
  early_suspects_ = {finding.kind, finding.culprits};
  // A rank's own error stands. One that is killed may be just the first of all.
  const bool is_firm = finding.error != nullptr && !finding.culprits.empty();
  Outcome outcome = outcome_of(
      verdict, true, report::render_verdict(verdict, {}, is_firm ? "verdict" : "verdict so far"));
  // A stand-in's text knows only one node, so the leader's replaces it.
  if (outcome_.is_notice || is_standing_in_ || !outcome.agrees_with(outcome_))
    share(job, std::move(outcome));
  if (is_firm) log_event(job, verdict, true);
}

bool Fleet::wants_stand_in(const Job& node) const {
  return is_on() && !outcome_.has_failed && has_failed_rank(node);
}

void Fleet::stand_in_for_leader(const Verdict& verdict) {
  if (!is_on() || outcome_.has_failed) return;
  adopt(outcome_of(verdict, true, report::render_verdict(verdict, {}, "verdict so far")));
  is_standing_in_ = true;
}

void Fleet::follow_leader() {
  if (!is_on() || venue_ == nullptr) return;
  std::optional<Outcome> told = outcome_from(venue_->read_outcome());
  if (!told || std::exchange(followed_, told) == told) return;
  if (told->has_failed || !is_standing_in_) adopt(std::move(*told));
}

void Fleet::refresh(bool expects_more_ranks) {
  if (!metrics_) return;
  const bool is_due = last_refresh_ != 0 ? common::now() - last_refresh_ >= timing::kMetricsRefresh
                                         : common::now() - start_time_ >=
                                               (expects_more_ranks ? timing::kMetricsRefresh
                                                                   : timing::kFirstMetrics);
  if (is_due) write_metrics(load_node());
}

void Fleet::conclude(const Job& node) {
  is_running_ = false;
  // A node may end before it hears from the leader that the wait is over.
  if (outcome_.is_notice && !has_failed_rank(node)) adopt({});
  if (metrics_) write_metrics(node);
}

void Fleet::share(const Job& job, Outcome outcome) {
  if (venue_ != nullptr && job.spans_nodes()) venue_->share_outcome(to_text(outcome));
  adopt(std::move(outcome));
}

void Fleet::adopt(Outcome outcome) {
  is_standing_in_ = false;
  const Outcome before = std::exchange(outcome_, std::move(outcome));
  if (termination_log_ && outcome_.text != before.text) {
    termination_log_.apply(start_folder(), [message = outcome_.message()](const auto& path) {
      overwrite_in_place(path, message);
    });
  }
  if (metrics_ && !outcome_.agrees_with(before)) write_metrics(load_node());
}

void Fleet::log_event(const Job& job, const Verdict& verdict, bool is_early) {
  if (!events_) return;
  // Whoever does this watcher's work after it must not log the verdict again.
  const std::string mark = access(record::meeting_path(job.folder).c_str(), F_OK) == 0
                               ? std::string(record::meeting_path(job.folder, "logged"))
                               : live_folder_ + "/logged";
  std::string marked_line;
  std::getline(std::ifstream(mark), marked_line);
  if (auto marked = outcome_from(marked_line)) logged_ = std::move(marked);
  const Outcome outcome{.kind = verdict.kind, .culprits = verdict.culprits};
  if (logged_ && (is_early || logged_->agrees_with(outcome))) return;
  // Nodes that cannot hear each other would all say that the cause is elsewhere.
  const bool is_one_of_many =
      verdict.culprits.empty() && !job.spans_nodes() && std::ssize(job.ranks) < job.world_size;
  if (is_one_of_many && (logged_ || job.find(0) == nullptr)) return;
  logged_ = outcome;
  events_.apply(start_folder(), [line = render_otlp_line(job, verdict, outcome_.message())](
                                    const auto& path) { append_line(path, line); });
  common::replace_file(mark, to_text(outcome));
}

void Fleet::write_metrics(const Job& node) {
  const bool is_first = std::exchange(last_refresh_, common::now()) == 0;
  if (node.ranks.empty()) return;
  const bool is_kept = is_running_ || outcome_.kind != Kind::healthy || has_failed_rank(node);
  metrics_.apply(node.ranks.front().start_folder,
                 [name = metrics_file_name(node), sweeps = is_first || !is_running_,
                  text = is_kept ? render_metrics(node, outcome_, is_running_)
                                 : ""](const std::string& folder) {
                   if (sweeps) remove_stale_metrics(folder);
                   const std::string path = folder + "/" + name;
                   if (text.empty()) {
                     unlink(path.c_str());
                   } else {
                     replace_public_file(path, text);
                   }
                 });
}

Job Fleet::load_node() const { return analysis::load_job({&live_folder_, 1}); }

// The watcher has left that folder, so as not to keep it busy.
const std::string& Fleet::start_folder() {
  if (start_folder_.empty()) {
    const Job node = analysis::load_job({&live_folder_, 1}, {.history = 1});
    if (!node.ranks.empty()) start_folder_ = node.ranks.front().start_folder;
  }
  return start_folder_;
}

}  // namespace ranktrace::watcher
