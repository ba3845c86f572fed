// What the watchers of a job tell each other.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "record/format.h"

namespace ranktrace::watcher::nodes {

inline constexpr int kNoRank = -1;
inline constexpr size_t kMaxListedCulprits = 256;

// The leader's latest word, which replaces the one before.
struct Round {
  uint32_t term = 0;  // Each leader has its own. 0: nobody has led yet.
  uint32_t number = record::format::kOpeningRound;
  uint32_t last_judged = 0;
  bool wants_whole_records = false;
  bool ends_job = false;
  bool is_vacant = false;        // The leader has left, and any node may take its place.
  int rank_to_signal = kNoRank;  // A stuck rank that may be signalled for its stack.
  int printer = kNoRank;         // The failing rank that is to print the verdict for the leader.
  std::vector<int> culprits;     // Sorted. Empty also if there are too many to list.
  std::string verdict;

  // The leader's last verdict or notice.
  struct Speech {
    uint32_t round = 0;
    int witness = kNoRank;      // Its node is to print the details, which the leader does not have.
    bool explains_end = false;  // Should the job end now, nothing more need be said.

    bool operator==(const Speech&) const = default;
  } speech;

  bool operator==(const Round&) const = default;
};

// A node's latest word.
struct Attendance {
  int node = 0;  // A node is named after one of its ranks.
  uint32_t answered_round = 0;
  bool has_ended = false;
  int rank_count = 0;  // 0 if the exchange does not carry it.

  bool operator==(const Attendance&) const = default;
};

// A request for a round. The later one is the graver.
enum class Alarm { wait, failure };

struct News {
  std::optional<Alarm> alarm;  // The gravest that has been raised.
  uint32_t term = 0;           // The latest that any node has claimed.
};

}  // namespace ranktrace::watcher::nodes
