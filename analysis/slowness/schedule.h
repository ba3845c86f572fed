// The operations in the ranks' rings as a schedule: the work between them, and who waits for whom.
// It can be played with other amounts of work, after "Understanding Stragglers in Large Model
// Training Using What-if Analysis" (Lin et al., OSDI 2025). Only durations go into it.
#pragma once

#include <span>

#include "analysis/slowness/waiting.h"

namespace ranktrace::analysis {

// A rank arrives at an operation, or leaves it.
struct Event {
  enum class Needs : uint8_t { nothing, root, all };  // Whose arrival it must wait for.
  static constexpr uint32_t kAlone = UINT32_MAX;

  const Operation* operation;
  uint32_t lane;              // Of its rank, as in `Waiting::curves`.
  uint32_t meeting = kAlone;  // The collective or the message.
  uint32_t kind = 0;          // Equal for the lane's events between the same two calls.
  bool is_arrival;
  bool is_root = false;
  Needs needs = Needs::nothing;
  double work = 0;        // Since the lane's last event.
  double collecting = 0;  // Parts of that, as is the next.
  double loading = 0;
  double transfer = 0;  // What leaving takes once the others are there.
};

struct Schedule {
  Interval window;
  std::vector<Event> events;   // Each comes after all that it needs.
  std::vector<double> starts;  // Of the lanes.
  uint32_t meetings = 0;
  uint32_t kinds = 0;
  bool is_on_gpu = false;  // Its times are only as exact as the polls of the GPUs.

  struct Play {
    double length;
    std::vector<double> times;  // Of the events.
  };

  // Both give a time for each event.
  [[nodiscard]] Play play(std::span<const double> work, std::span<const double> transfers) const;
};

// Of the latest time that all rings cover, cut short if that has too many operations.
Schedule schedule_of(const Waiting& waiting);

}  // namespace ranktrace::analysis
