// What the watchers of a job write for each other in its shared folder.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "record/format.h"

namespace ranktrace::watcher {

// The leader's latest word.
struct Call {
  uint32_t term = 0;
  uint32_t round = record::format::kOpeningRound;
  uint32_t judged_round = 0;
  bool wants_whole_records = false;
  bool ends_job = false;
  bool is_vacant = false;  // The leader has left, and any node may take its place.
  int insists_on = -1;     // A stuck rank that may be signalled for its stack.
  int printer = -1;        // The failing rank that is to print the verdict, if the leader does not.
  std::vector<int> culprits;  // Empty also if there are too many to list.
  std::string verdict;
};

struct NodePost {
  int name = 0;  // One of its ranks.
  uint32_t round = 0;
  bool has_ended = false;
};

enum class Alarm { wait, failure };

class Board {
 public:
  explicit Board(std::string job_folder) : folder_(std::move(job_folder)) {}

  [[nodiscard]] const std::string& job_folder() const { return folder_; }

  [[nodiscard]] Call read_call() const;
  void write_call(const Call& call) const;

  // `before` is what this node posted last, if anything.
  void post(const NodePost& node, const std::optional<NodePost>& before) const;
  [[nodiscard]] std::vector<NodePost> nodes() const;
  [[nodiscard]] bool has_other_node(int own_name) const;

  void raise(Alarm alarm) const;
  void clear_alarms() const;

  struct News {
    std::optional<Alarm> alarm;  // The graver one.
    uint32_t term = 0;           // The latest that any node has claimed.
  };
  [[nodiscard]] News read_news() const;

  // Only one node gets each term.
  [[nodiscard]] bool claim_term(uint32_t term) const;

  // From now on, a node that starts belongs to the next attempt.
  void close() const;

 private:
  std::string folder_;
};

}  // namespace ranktrace::watcher
