// The records of one attempt of one job.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/model/record.h"

namespace ranktrace::analysis {

struct UnreadableFile {
  std::string path;
  std::string reason;
};

// A node that was asked for its records in the shared folder, and did not give them.
struct SilentHost {
  std::string host;
  std::vector<int> ranks;
  std::vector<std::string> files;  // What it gave before.
};

struct Resolved;

struct Job {
  int world_size = 0;
  std::vector<Record> ranks;  // In order, at most one for each rank.
  std::vector<Record> workers;
  std::vector<UnreadableFile> unreadable;
  std::string folder;
  std::vector<std::string> earlier_jobs;  // Their folders.
  std::vector<SilentHost> silent_hosts;   // Their ranks are among the missing.
  std::unordered_map<uint64_t, uint64_t> group_aliases;
  std::shared_ptr<const Resolved> resolved;  // What a bundle has brought along; may be null.

  [[nodiscard]] const Record* find(int rank) const;
  [[nodiscard]] std::vector<int> missing_ranks() const;
  [[nodiscard]] bool is_imported() const { return !ranks.empty() && ranks.front().is_imported(); }
};

}  // namespace ranktrace::analysis
