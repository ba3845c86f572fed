// Finds where this node can meet the job's others: in RANKTRACE_DIR if they share that, else in the
// job's store if it has one, else in its working folder.
#pragma once

#include <memory>

#include "watcher/live/live_ranks.h"
#include "watcher/nodes/exchange/store_exchange.h"
#include "watcher/nodes/venues/venue.h"

namespace ranktrace::watcher {

class VenueFinder {
 public:
  enum class Need {
    none,
    last_look,  // The node's ranks have ended.
    trouble,
    failure,
  };

  VenueFinder(std::string live_folder, LiveRanks& ranks)
      : live_folder_(std::move(live_folder)), ranks_(ranks) {}

  // For a node that has no company, and no venue in the store. Mostly null; else better than the
  // one before.
  std::unique_ptr<Venue> find(Need need);

  // After a failure, shows a launcher on another host the job's place in the working folder.
  void tell_launcher();

  [[nodiscard]] record::format::StoreLoss store_loss() const;

 private:
  std::unique_ptr<Venue> find_shared_folder();
  std::unique_ptr<Venue> find_store();
  std::unique_ptr<Venue> find_working_folder(Need need);
  void reconnect_if_useful();
  std::string link_to(std::string_view job_folder);
  [[nodiscard]] bool is_time_to_look(Need need) const;
  [[nodiscard]] std::optional<analysis::Record> read_rank(bool with_store) const;

  std::string live_folder_;
  LiveRanks& ranks_;
  std::optional<int64_t> last_look_;
  bool has_offered_folder_ = false;
  uint64_t shared_meeting_ = 0;
  bool has_told_launcher_ = false;
  std::string working_folder_;

  std::unique_ptr<nodes::TcpStore> store_;
  record::format::Ref store_note_ = 0;  // That by which it was found.
  std::optional<nodes::Seat> seat_;
};

}  // namespace ranktrace::watcher
