// The records of one attempt of one job.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/model/record.h"

namespace ranktrace::analysis {

struct UnreadableFile {
  std::string path;
  std::string reason;
};

// A node that was asked for its records, and did not give them.
struct SilentHost {
  std::string host;  // Empty for the nodes that have never been heard from.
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
  std::shared_ptr<Job> first_attempt;     // If its launcher has restarted the job.
  std::vector<SilentHost> silent_hosts;   // Their ranks are among the missing.
  std::unordered_map<uint64_t, uint64_t> group_aliases;
  std::shared_ptr<const Resolved> resolved;  // What a bundle has brought along; may be null.

  std::vector<Gap> declared_gaps;  // What the loader knows to be missing, besides the above.

  // The frames of a copied stack, innermost first. It reads binaries, so it is for a few ranks
  // only.
  std::function<std::vector<NativeFrame>(const MachineState&)> unwind;

  [[nodiscard]] const Record* find(int rank) const;
  [[nodiscard]] std::vector<int> missing_ranks() const;

  // A rank whose node lost the job's store, if that is why the job lacks ranks; else null.
  [[nodiscard]] const Record* find_cut_off() const;
  [[nodiscard]] size_t index_of(const Record& rank) const { return &rank - ranks.data(); }
  [[nodiscard]] bool declares(Gap::Why why) const;
  [[nodiscard]] std::vector<Gap> gaps() const;  // All that the records lack.
  [[nodiscard]] bool is_imported() const { return !ranks.empty() && ranks.front().is_imported(); }

  // Whether the job was put together from the answers of its nodes.
  [[nodiscard]] bool spans_nodes() const;
};

}  // namespace ranktrace::analysis
