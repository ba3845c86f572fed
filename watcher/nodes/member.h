// A watcher's part in a job on several nodes. It tells the coordinator what happens on
// this node, and does what the coordinator decides.
#pragma once

#include <memory>

#include "watcher/announcer.h"
#include "watcher/live/live_ranks.h"
#include "watcher/nodes/coordinator/coordinator.h"
#include "watcher/nodes/venues/venue.h"

namespace ranktrace::watcher {

class Member {
 public:
  Member(std::unique_ptr<Venue> venue, std::string live_folder, LiveRanks& ranks,
         analysis::Symbolizer& symbolizer, Fleet& fleet);
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  ~Member() { fleet_.set_venue(nullptr); }

  [[nodiscard]] const Venue& venue() const { return *venue_; }

  // Until another node shows up, the venue may not be shared at all.
  [[nodiscard]] bool has_company() const { return coordinator_.has_company(); }

  // Once the ranks are gone. After a failure, nodes that are yet to notice it get their time.
  bool wait_for_company(bool has_failure);

  // The venue is gone, and the node is on its own from now on.
  [[nodiscard]] bool is_cut_off() const { return is_cut_off_; }

  // The leader's last word.
  [[nodiscard]] const nodes::Round& round() const { return coordinator_.round(); }

  // Returns what is to be printed.
  report::Text step();

  // Raises an alarm if this node's own records show anything new.
  void consider(const analysis::Job& node, const analysis::Diagnosis& finding);

  // Whether these failing ranks should wait longer, up to `limit`, for the leader's verdict.
  bool holds(const std::vector<int>& ranks, int64_t limit);

  // The verdict, if the leader has left it to this rank to print.
  std::string take_verdict_for(int rank);

  [[nodiscard]] bool is_told_to_end_job() const;

  // Once the ranks are gone: publishes their records, and stays until a leader has taken notice.
  report::Text conclude(const analysis::Job& node, const analysis::Diagnosis& finding, bool repeat);

  // The same for a node that has met no other.
  void leave();
  void discard_meeting() { venue_->discard(); }

  // False if records that were to be kept are only in the live folder.
  [[nodiscard]] bool has_saved() const { return has_saved_; }
  [[nodiscard]] bool has_led() const { return coordinator_.is_leading(); }

 private:
  // What this node holds while it leads.
  struct Lead {
    Announcer announcer;
    analysis::Job job;
    analysis::Diagnosis finding;
    uint32_t round = 0;
  };

  // Returns once the coordinator wants nothing more done.
  void tell(nodes::Event event);
  void tick();
  bool look_for_company();
  [[nodiscard]] bool expects_company() const;
  [[nodiscard]] bool has_word_spread() const;
  [[nodiscard]] bool do_own_ranks_hang() const;
  [[nodiscard]] bool is_worth_a_round(const analysis::Diagnosis& finding) const;

  void perform(const nodes::task::Introduce& introduce);
  void perform(const nodes::task::WithdrawIntroduction& withdraw);
  void perform(const nodes::task::Answer& answer);
  void perform(const nodes::task::SaveRecords& save);
  void perform(const nodes::task::PrintThroughRank& print);
  void perform(const nodes::task::HearSpeech& speech);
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

  std::unique_ptr<Venue> venue_;
  std::string live_folder_;
  LiveRanks& ranks_;
  analysis::Symbolizer& symbolizer_;
  Fleet& fleet_;
  nodes::Setup setup_;
  nodes::Coordinator coordinator_;
  std::vector<nodes::Event> results_;
  std::unique_ptr<Lead> lead_;
  report::Text text_to_print_;
  std::string verdict_for_rank_;
  Announcer own_reports_;  // For this node's ranks, when the leader has only their summaries.
  int64_t start_time_ = common::now();
  int64_t last_speech_time_ = 0;
  std::vector<nodes::RankWait> answered_waits_;
  size_t published_failures_ = 0;
  bool is_cut_off_ = false;
  bool has_saved_ = true;

  // The arguments of `conclude`, while it runs.
  const analysis::Job* ended_node_ = nullptr;
  bool repeats_verdict_ = false;
};

}  // namespace ranktrace::watcher
