// The unfinished work of one rank's threads and streams, going by its own record alone.
#pragma once

#include "analysis/graph/wait_graph.h"

namespace ranktrace::analysis {

// The actor has no edges yet.
struct Work {
  Actor actor;
  std::vector<const Operation*> operations;  // Oldest first.
};

struct RankWork {
  int64_t moment = 0;
  Work leader;  // The thread that stands for the rank when an operation lacks it.
  std::vector<Work> other_threads;
  std::vector<Work> streams;             // In the order of their oldest operations.
  std::vector<const Operation*> unseen;  // The latest of each group, if its end is not reported.
  uint64_t latest_begun = 0;             // The latest collective that is known to have run.
  bool has_current_gpu_states = true;
  bool hides_older_work = false;  // The host is further ahead than its history reaches.
  bool hides_requests = false;    // Some of MPI's are open, and older than that.

  // Later work has overtaken it, so nothing was waiting for it then.
  [[nodiscard]] bool is_only_posted(const Operation& operation) const {
    return operation.is_message() && operation.number < latest_begun;
  }
  [[nodiscard]] Start start_of(const Operation& operation) const {
    if (!has_current_gpu_states) return Start::unknown;
    const Start start = operation.gpu_start_time > moment ? Start::not_yet : operation.start_on_gpu;
    return start == Start::not_yet && hides_older_work ? Start::unknown : start;
  }

  // The oldest unfinished operation on the GPU that is more than posted, or else any. May be null.
  [[nodiscard]] const Operation* gpu_frontier() const;
};

RankWork work_at(const Record& rank, int64_t moment);

// Where the rank was last seen. One that died in a wait is still in it.
RankWork last_work(const Record& rank);

// When the rank first failed, gave up on its GPU's work, or was told to stop, if that ended it.
std::optional<int64_t> trouble_time(const Record& rank);

bool is_open_at(const Operation& operation, int64_t moment);

// Whether the snapshot shows the thread in the call that made the operation, or in torch's wait.
bool shows_wait_for(const Snapshot* snapshot, const Operation& operation);

}  // namespace ranktrace::analysis
