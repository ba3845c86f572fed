// Who waits for whom: now, or at the moment when a failed job began to fall apart.
#pragma once

#include <vector>

#include "analysis/model/job.h"
#include "common/clock.h"

namespace ranktrace::analysis {

// An eager send or a message on its way has ended a wait well before this.
inline constexpr int64_t kSettledTime = common::kSecond;

// What an operation lacks. All ranks in one collective share one.
struct Need {
  std::vector<size_t> ranks;  // Indices, as in `Job::ranks`.
  int group_size = 0;
  bool is_met_by_any = false;
  bool is_vague = false;          // It may have nothing to do with most of these ranks.
  bool has_unknown_rank = false;  // It may also wait for one without a record.
};

enum class Stance {
  outside,
  pending,  // It has unfinished work, and may be doing something else.
  blocked,
  gone,  // It has finalized or ended.
};

struct Standing {
  const Record* rank = nullptr;
  Stance stance = Stance::outside;
  const Operation* operation = nullptr;  // What it waits for; outside, its last operation.
  std::vector<size_t> needs;             // Meeting any of them may end its wait.
  int64_t quiet_time = 0;                // Since an operation last began or ended.
  const Snapshot* snapshot = nullptr;    // Only one taken since then.
  bool is_stopped = false;
  bool has_one_thread = false;  // No other could make an operation.
  bool has_timed_out = false;

  [[nodiscard]] bool waits() const {
    return stance == Stance::pending || stance == Stance::blocked;
  }

  // The job cannot get on without this wait: it is no receive that was posted just in case.
  [[nodiscard]] bool is_held_up() const;
};

struct Waits {
  std::vector<Standing> standings;  // As in `Job::ranks`.
  std::vector<Need> needs;

  // Both give global ranks.
  [[nodiscard]] std::vector<int> ranks_at(const std::vector<size_t>& indices) const;
  [[nodiscard]] std::vector<int> awaited_by(const Standing& standing) const;
};

Waits find_waits(const Job& job);

}  // namespace ranktrace::analysis
