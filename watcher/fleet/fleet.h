// Tells a cluster's monitoring of one attempt on this node: through metrics, an OpenTelemetry event
// and a termination message. Unless their settings ask for any, every call returns at once.
#pragma once

#include "common/clock.h"
#include "report/text/styled.h"
#include "report/verdict/verdict.h"
#include "watcher/fleet/outcome.h"
#include "watcher/fleet/target.h"
#include "watcher/nodes/venues/venue.h"

namespace ranktrace::watcher {

class Fleet {
 public:
  explicit Fleet(std::string live_folder) : live_folder_(std::move(live_folder)) {}

  [[nodiscard]] bool is_on() const { return metrics_ || events_ || termination_log_; }

  // The same words that go to the job's log.
  void tell_verdict(const analysis::Job& job, const report::Verdict& verdict,
                    const report::Text& text);
  void tell_notice(const analysis::Job& job, const report::Verdict& verdict,
                   const report::Text& text);

  // A wait has ended, or a straggler has caught up.
  void tell_recovery(const analysis::Job& job);

  // Once a rank has failed, the launcher may end at any moment, and a container with it. So the
  // verdict is told as it is by then. It takes symbolizing, hence the question first.
  [[nodiscard]] bool wants_early_verdict(const analysis::Job& job,
                                         const analysis::Finding& finding) const;
  void tell_early_verdict(const analysis::Job& job, const analysis::Finding& finding,
                          const report::Verdict& verdict);

  // One node's view of its own rank's error, for want of the leader's verdict.
  [[nodiscard]] bool wants_stand_in(const analysis::Job& node) const;
  void stand_in_for_leader(const report::Verdict& verdict);

  // Takes over what the leader has told on its own node.
  void follow_leader();

  // Null while this node meets no other.
  void set_venue(Venue* venue) { venue_ = venue; }

  // Writes the metrics if they are due.
  void refresh(bool expects_more_ranks);

  // Once the ranks are gone.
  void conclude(const analysis::Job& node);

 private:
  void share(const analysis::Job& job, Outcome outcome);
  void adopt(Outcome outcome);
  void log_event(const analysis::Job& job, const report::Verdict& verdict, bool is_early);
  void write_metrics(const analysis::Job& node);
  [[nodiscard]] analysis::Job load_node() const;
  const std::string& start_folder();

  std::string live_folder_;
  std::string start_folder_;
  Venue* venue_ = nullptr;
  Target metrics_{common::setting::kMetricsDir};
  Target events_{common::setting::kOtlpFile};
  Target termination_log_{common::setting::kTerminationLog};
  Outcome outcome_;
  std::optional<Outcome> logged_;
  std::optional<Outcome> followed_;
  std::pair<analysis::Kind, std::vector<int>> early_suspects_;
  int64_t start_time_ = common::now();
  int64_t last_refresh_ = 0;
  bool is_running_ = true;
  bool is_standing_in_ = false;
};

}  // namespace ranktrace::watcher
