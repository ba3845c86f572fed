// The job's TCPStore. Each node's records stay in its own folder, and only summaries travel.
#pragma once

#include <map>
#include <set>

#include "watcher/nodes/exchange/store_exchange.h"
#include "watcher/nodes/venues/venue.h"

namespace ranktrace::watcher {

inline constexpr std::string_view kSummariesName = "summaries.bundle";

class StoreVenue final : public Venue {
 public:
  StoreVenue(nodes::TcpStore& store, const nodes::Seat& seat, std::string job_folder)
      : Venue(Kind::store, std::move(job_folder)),
        store_(store),
        seat_(seat),
        exchange_(store, seat) {}

  nodes::Exchange& exchange() override { return exchange_; }
  [[nodiscard]] bool is_lost() const override;
  bool publish(const analysis::Job& node, analysis::Extent extent, uint32_t round) override;
  bool publish_last(const analysis::Job& node, uint32_t next_round) override;
  analysis::Job gather(uint32_t round, const std::string* live_folder) override;
  bool keep(const std::string& live_folder, uint32_t round) override;
  void share_outcome(std::string_view outcome) override;
  std::string read_outcome() override;

  // For a summary that has been made already.
  bool send(std::string summary);

 private:
  struct Answer {
    nodes::Attendance attendance;  // As it was when the summary was fetched.
    std::string summary;
  };

  bool fetch_answers(uint32_t round);

  nodes::TcpStore& store_;
  nodes::Seat seat_;
  nodes::StoreExchange exchange_;
  std::string own_summary_;
  std::set<int> own_ranks_;
  bool has_answered_ = false;
  std::map<int, Answer> answers_;  // Of the other nodes.
};

}  // namespace ranktrace::watcher
