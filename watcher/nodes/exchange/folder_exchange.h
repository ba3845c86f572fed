// The exchange through a job's shared folder, whose layout is in record/live/shared_folder.h.
#pragma once

#include "watcher/nodes/exchange/exchange.h"

namespace ranktrace::watcher::nodes {

class FolderExchange final : public Exchange {
 public:
  FolderExchange(std::string job_folder, int node, int world_size)
      : folder_(std::move(job_folder)), node_(node), world_size_(world_size) {}

  std::optional<Round> read_round() override;
  std::optional<News> read_news() override;
  std::optional<std::vector<Attendance>> read_attendance() override;
  std::optional<bool> has_other_node() override;
  bool claim_term(uint32_t term) override;
  bool write_round(const Round& round) override;
  bool attend(const Attendance& attendance) override;
  bool raise(Alarm alarm) override;
  void clear_alarms() override;
  void keep_alive() override;
  void close() override;

 private:
  std::string folder_;
  int node_;
  int world_size_;
  std::optional<Attendance> attended_;
};

}  // namespace ranktrace::watcher::nodes
