// Decides what a watcher says about a job, and when, and remembers what it has said.
#pragma once

#include <functional>

#include "report/text/styled.h"
#include "report/verdict/verdict.h"
#include "watcher/fleet/fleet.h"

namespace ranktrace::watcher {

report::Text render_for_log(const report::RankReport& report);

// Imbalance is often meant, so a job's log hears of it only if it halves the job's speed.
bool is_mere_imbalance(const analysis::Diagnosis& finding);

// Such a launcher may end its output with the failing rank, so the verdict goes through that rank.
bool is_abrupt(record::Launcher launcher);

class Announcer {
 public:
  // Saves the records that a verdict is about. It returns where they are: `Job::folder`, unless
  // that has failed.
  using Keep = std::function<std::string(const analysis::Job&)>;

  Announcer(analysis::Symbolizer& symbolizer, Fleet& fleet, Keep keep)
      : symbolizer_(symbolizer), fleet_(fleet), keep_(std::move(keep)) {}

  // What is to be said of a job that still runs: a verdict that is proved or has stood for a while,
  // a notice of a long wait, or that it has ended. Mostly nothing.
  report::Text review(const analysis::Job& job, const analysis::Diagnosis& finding);

  // What is left to say at the end. With `repeat`, that includes a verdict that was printed before.
  report::Text conclude(const analysis::Job& job, const analysis::Diagnosis& finding, bool repeat);

  report::Verdict make_verdict(const analysis::Job& job, const analysis::Diagnosis& finding);

  // Tells the fleet of a failure before the log has its verdict.
  void tell_early(const analysis::Job& job, const analysis::Diagnosis& finding);

  // Saves the records and report.txt, tells the fleet, and returns the verdict's text.
  report::Text publish(const analysis::Job& job, const report::Verdict& verdict);

  // A report cannot be made of a summary. This gives the rank whose report was due, once.
  std::optional<int> take_distant_witness() { return std::exchange(distant_witness_, {}); }

  // On that rank's own node: its report, unless it has been printed.
  report::Text give_details(const analysis::Job& job, const analysis::Diagnosis& finding);

  // For what a rank or another watcher has printed.
  void note_printed_verdict(std::string text) { printed_verdict_ = std::move(text); }
  void note_printed_report(const report::RankReport& report);

  [[nodiscard]] const std::string& printed_verdict() const { return printed_verdict_; }
  [[nodiscard]] bool has_noticed_wait() const { return noticed_wait_ != 0; }

 private:
  report::Text review_long_wait(const analysis::Job& job, const analysis::Diagnosis& finding);

  [[nodiscard]] report::Text render_end_of_wait(const analysis::Job& job) const;

  void tell_only_fleet(const analysis::Job& job, const analysis::Diagnosis& finding);
  // The witness's report, unless it has been printed.
  report::Text new_report(const report::Verdict& verdict);
  [[nodiscard]] bool is_printed(const analysis::Job& job, const report::Verdict& verdict,
                                const report::Text& text) const;

  analysis::Symbolizer& symbolizer_;
  Fleet& fleet_;
  Keep keep_;
  std::string printed_verdict_;
  std::string printed_details_;  // Of the last report on a rank.
  std::optional<int> distant_witness_;
  std::pair<analysis::Kind, std::vector<int>> suspects_;
  int64_t suspected_since_ = 0;
  int64_t noticed_wait_ = 0;  // How long it had lasted at the last review; 0 if there is none.
  uint64_t failures_at_notice_ = 0;
};

// The line that says that RANKTRACE_ON_HANG=abort ends the job.
report::Text render_abort();

}  // namespace ranktrace::watcher
