// One attempt's live folder on this node: its ranks' requests, and what is said about it.
#pragma once

#include "watcher/announcer.h"
#include "watcher/live/live_ranks.h"
#include "watcher/nodes/member.h"
#include "watcher/nodes/venues/venue_finder.h"

namespace ranktrace::watcher {

class Attempt {
 public:
  explicit Attempt(std::string folder);

  [[nodiscard]] const std::string& folder() const { return folder_; }
  LiveRanks& ranks() { return ranks_; }

  // Replies to the failing ranks that wait for their reports. True if some must wait a little more.
  bool answer_ranks();

  // Reads the node's records. This and the next two return what is to be printed: mostly nothing.
  report::Text review();

  // Does this node's part in a job on several nodes.
  report::Text meet_other_nodes();

  void refresh_metrics() { fleet_.refresh(ranks_.expects_more_ranks()); }

  // Saves what is to be kept. With `repeat`, a verdict that was printed before is given again.
  report::Text conclude(bool repeat);

  // Ends the job if a hang has been proved, and the user has asked for that.
  void act_on_hang();

  // Leaves the folder only if it holds the one copy of records that were to be kept.
  void remove();

  // Empty unless `conclude` has saved records, and no other node is to tidy up after them.
  [[nodiscard]] const std::string& saved_folder() const { return saved_folder_; }

 private:
  [[nodiscard]] analysis::Job load() const;
  analysis::Diagnosis diagnose_live(analysis::Job& job) const;
  [[nodiscard]] bool has_company() const { return member_ && member_->has_company(); }
  report::Text reply_for(const analysis::Job& job, const analysis::Diagnosis& finding,
                         const analysis::Record& rank);
  report::Text reply_for_witness(const analysis::Job& job, const analysis::Diagnosis& finding);
  report::Text last_words(const analysis::Job& job, bool repeat);
  report::Text conclude_alone(const analysis::Job& job, bool repeat);
  void look_for_venue();
  void part_from_others();
  [[nodiscard]] bool is_for_leader(const analysis::Diagnosis& finding) const;
  std::string keep(const analysis::Job& job);

  std::string folder_;
  std::string saved_folder_;
  LiveRanks ranks_;
  analysis::Symbolizer symbolizer_;
  Fleet fleet_;
  Announcer announcer_;
  VenueFinder venues_;
  std::unique_ptr<Member> member_;
  nodes::Round last_round_;  // Once this node is cut off from the others.
  bool has_led_ = false;
  bool has_trouble_ = false;
  bool is_hanging_ = false;
  bool was_ended_ = false;
  bool is_only_copy_ = false;
};

}  // namespace ranktrace::watcher
