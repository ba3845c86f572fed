// All that the coordinator knows of records and findings.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "watcher/nodes/coordinator/messages.h"

namespace ranktrace::watcher::nodes {

struct Setup {
  int node = 0;
  int world_size = 0;
  bool ends_job_on_hang = false;
  bool do_nodes_join_late = false;  // They show up only once they have noticed trouble.
};

// Tells one finding from another.
struct Suspicion {
  int kind = 0;  // 0 if there is no finding. The other values are only compared.
  std::vector<int> culprits;

  [[nodiscard]] bool is_finding() const { return kind != 0; }
  bool operator==(const Suspicion&) const = default;
};

struct RankWait {
  int rank = 0;
  uint64_t position = 0;  // How many operations the rank has made.
  int64_t duration = 0;
  bool is_for_start = false;  // It waits for the other ranks to join the job.
};

// What a node's own records show.
struct NodeSummary {
  Suspicion suspicion;
  size_t failure_count = 0;  // Grows when a rank gives up on its GPU, fails, or then dies.
  std::vector<RankWait> waits;
  int64_t stall_time = 0;
};

// Ranks, each with the number of operations that it has made.
using Positions = std::vector<std::pair<int, uint64_t>>;

// What the answers to a round show together.
struct Judgement {
  bool has_records = false;
  bool has_failed_rank = false;
  bool has_silent_nodes = false;

  Suspicion suspicion;
  bool is_proved = false;
  bool is_hang = false;
  bool is_about_long_wait = false;
  bool is_about_silent_nodes = false;
  Positions cycle;  // Of a deadlock in a job where no rank has failed.
  int stuck_rank_without_stack = kNoRank;

  // The failing rank that the finding is about, if it waits for its report and the log may end with
  // it.
  int last_rank_in_log = kNoRank;

  int64_t longest_wait = 0;  // Of those that hold the job up.
  bool waits_for_new_group = false;
  int64_t stall_time = 0;
};

}  // namespace ranktrace::watcher::nodes
