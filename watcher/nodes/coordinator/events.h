// What a driver tells the coordinator.
#pragma once

#include <variant>

#include "watcher/nodes/coordinator/summaries.h"

namespace ranktrace::watcher::nodes {
namespace event {

// ---- What happens on the node

// Time has passed. Whatever is due begins at this event.
struct Tick {
  std::vector<int> ranks;    // Those of this node.
  bool are_all_here = true;  // The node has as many as its launcher has announced.
  bool are_all_dead = false;
  bool has_ranks_elsewhere = true;
  int64_t newest_quiet = 0;  // The shortest time for which a quiet rank has been so; else 0.
};

struct Reviewed {
  NodeSummary node;
};

// A failing rank has begun to wait for its report.
struct RankHeld {};

struct RanksEnded {
  bool has_failure = false;
  bool wants_verdict = false;  // For its own monitoring, even if another node prints it.
  bool wants_round = true;     // Else the node only leaves its last answer.
};

// The exchange is gone, or has been silent for long.
struct CutOff {};

// ---- The results of requests. What could not be read is empty.

struct RoundRead {
  std::optional<Round> round;
};
struct NewsRead {
  std::optional<News> news;
};
struct AttendanceRead {
  std::optional<std::vector<Attendance>> nodes;
};
struct CompanySought {
  std::optional<bool> is_found;
};
struct TermClaimed {
  uint32_t term = 0;
  bool is_won = false;
};
struct RoundNotSent {};
struct AttendanceNotSent {};
struct AlarmNotSent {
  Alarm alarm = Alarm::wait;
};

// ---- The results of tasks

struct Answered {
  uint32_t round = 0;
  bool is_published = false;
  std::vector<RankWait> waits;  // Those that the answer shows.
};
struct Saved {
  bool is_published = false;
};
struct Judged {
  Judgement judgement;
};
struct VerdictWritten {
  std::string verdict;
};

// Both have the last verdict that was printed, now or before.
struct Announced {
  std::string verdict;
  int witness = kNoRank;  // See `Round::Speech`.
};
struct Concluded {
  std::string verdict;
  int witness = kNoRank;
};

}  // namespace event

using Event =
    std::variant<event::Tick, event::Reviewed, event::RankHeld, event::RanksEnded, event::CutOff,
                 event::RoundRead, event::NewsRead, event::AttendanceRead, event::CompanySought,
                 event::TermClaimed, event::RoundNotSent, event::AttendanceNotSent,
                 event::AlarmNotSent, event::Answered, event::Saved, event::Judged,
                 event::VerdictWritten, event::Announced, event::Concluded>;

}  // namespace ranktrace::watcher::nodes
