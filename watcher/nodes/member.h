// A watcher's part in a job whose nodes share a folder. It tells the coordinator what happens on
// this node, and does what the coordinator decides.
#pragma once

#include <memory>

#include "watcher/announcer.h"
#include "watcher/live/live_ranks.h"
#include "watcher/nodes/answer.h"
#include "watcher/nodes/coordinator/coordinator.h"
#include "watcher/nodes/exchange/exchange.h"

namespace ranktrace::watcher {

class Member {
 public:
  Member(std::string job_folder, std::string live_folder, LiveRanks& ranks,
         analysis::Symbolizer& symbolizer, Fleet& fleet);

  [[nodiscard]] const std::string& job_folder() const { return job_folder_; }

  // Until another node shows up, the folder may not be shared at all.
  [[nodiscard]] bool has_company() const { return coordinator_.has_company(); }
  bool look_for_company();

  // Returns what is to be printed.
  report::Text step();

  // Raises an alarm if this node's own records show anything new.
  void consider(const analysis::Job& node, const analysis::Diagnosis& finding);

  // Whether these failing ranks should wait longer, up to `limit`, for the leader's verdict.
  bool holds(const std::vector<int>& ranks, int64_t limit);

  // The verdict, if the leader has left it to this rank to print.
  std::string take_verdict_for(int rank);

  [[nodiscard]] const std::vector<int>& culprits() const { return coordinator_.round().culprits; }
  [[nodiscard]] bool is_told_to_end_job() const { return coordinator_.round().ends_job; }

  // Once the ranks are gone: publishes their records, and stays until a leader has taken notice.
  report::Text conclude(const analysis::Job& node, bool repeat);

  // The same for a node that has met no other.
  void leave();

  [[nodiscard]] bool has_saved() const { return coordinator_.has_saved(); }
  [[nodiscard]] bool has_led() const { return coordinator_.is_leading(); }

 private:
  // What this node holds while it leads.
  struct Lead {
    Announcer announcer;
    analysis::Job job;
    analysis::Diagnosis finding;
  };

  // Returns once the coordinator wants nothing more done.
  void tell(nodes::Event event);
  void tick();

  void perform(const nodes::task::Introduce& introduce);
  void perform(const nodes::task::WithdrawIntroduction& withdraw);
  void perform(const nodes::task::Answer& answer);
  void perform(const nodes::task::SaveRecords& save);
  void perform(const nodes::task::PrintThroughRank& print);
  void perform(const nodes::task::FollowLeadersOutcome& follow);
  void perform(const nodes::task::StartLeading& start);
  void perform(const nodes::task::StopLeading& stop);
  void perform(const nodes::task::Judge& judge);
  void perform(const nodes::task::TellFleetEarly& tell);
  void perform(const nodes::task::WriteVerdict& write);
  void perform(const nodes::task::Announce& announce);
  void perform(const nodes::task::AnnounceAbort& announce);
  void perform(const nodes::task::Conclude& conclude);

  [[nodiscard]] analysis::Job load_node() const;
  [[nodiscard]] Answer answer_to(uint32_t round) const { return {job_folder_, setup_.node, round}; }

  std::string job_folder_;
  std::string live_folder_;
  LiveRanks& ranks_;
  analysis::Symbolizer& symbolizer_;
  Fleet& fleet_;
  nodes::Coordinator::Setup setup_;
  std::unique_ptr<nodes::Exchange> exchange_;
  nodes::Coordinator coordinator_;
  std::vector<nodes::Event> results_;
  std::unique_ptr<Lead> lead_;
  report::Text text_to_print_;
  std::string verdict_for_rank_;

  // The arguments of `conclude`, while it runs.
  const analysis::Job* ended_node_ = nullptr;
  bool repeats_verdict_ = false;
};

}  // namespace ranktrace::watcher
