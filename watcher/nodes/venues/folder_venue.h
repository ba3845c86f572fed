// A folder that the nodes share. Only their user can read it, so it gets the records themselves.
#pragma once

#include "watcher/nodes/exchange/folder_exchange.h"
#include "watcher/nodes/venues/venue.h"

namespace ranktrace::watcher {

class FolderVenue final : public Venue {
 public:
  FolderVenue(Kind kind, const std::string& job_folder, int node, int world_size)
      : Venue(kind, job_folder), node_(node), exchange_(job_folder, node, world_size) {}

  nodes::Exchange& exchange() override { return exchange_; }
  [[nodiscard]] bool is_lost() const override;
  bool publish(const analysis::Job& node, analysis::Extent extent, uint32_t round) override;
  bool publish_last(const analysis::Job& node, uint32_t next_round) override;
  void withdraw() override;
  analysis::Job gather(uint32_t round, const std::string* live_folder) override;
  void share_outcome(std::string_view outcome) override;
  std::string read_outcome() override;
  void discard() override;

 private:
  [[nodiscard]] std::string pack_path() const;
  bool publish_recent_operations(const analysis::Job& node, uint32_t round);
  bool publish_whole_records(const analysis::Job& node, uint32_t round);

  int node_;
  nodes::FolderExchange exchange_;
  bool has_ended_ = false;
};

}  // namespace ranktrace::watcher
