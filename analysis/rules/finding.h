// What a rule concludes. It points into the job, and has not been symbolized.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "analysis/model/job.h"

namespace ranktrace::analysis {

enum class Kind {
  healthy,
  exception,
  crash,
  killed,
  exited,
  mismatch,
  stuck,
  deadlock,
  straggler,
  cuda_error,
  comm_error,
  interrupted,
  incomplete
};

constexpr std::string_view name_of(Kind kind) {
  constexpr std::array kNames{"healthy",    "exception",   "crash",     "killed",    "exited",
                              "mismatch",   "stuck",       "deadlock",  "straggler", "cuda_error",
                              "comm_error", "interrupted", "incomplete"};
  return kNames.at(static_cast<size_t>(kind));
}

// Ranks that did the same in a mismatch, or that wait in the same way.
struct Side {
  std::vector<int> ranks;
  std::string text;
  const Record* rank = nullptr;  // One of them, and its call.
  const Operation* operation = nullptr;
};

struct Finding {
  Kind kind = Kind::healthy;
  std::vector<int> culprits;  // Sorted.

  // What happened, to follow the culprits' names; a whole clause if there are none. Empty if the
  // error says it.
  std::string claim;

  // The rank whose evidence is shown, and when its trouble began by that rank's clock.
  const Record* witness = nullptr;
  int64_t time = 0;
  const Error* error = nullptr;
  const Operation* operation = nullptr;  // Gives the location if the error has none.

  std::vector<std::string> notes;

  std::vector<Side> sides;
  const Operation* disputed = nullptr;  // Where a mismatch showed, which may be after `operation`.
  const ThrowSite* swallowed = nullptr;
  bool is_swallowed_cause = false;
  const Snapshot* snapshot = nullptr;
  const Record* peer = nullptr;  // A rank that waits for the straggler.
  int64_t duration = 0;          // Of a wait.

  bool names_silent_hosts = false;
  bool is_proved = false;  // Nothing that the job may yet do can refute it.
  bool is_hang = false;    // And ranks wait in vain.

  [[nodiscard]] bool blames(int rank) const {
    return std::binary_search(culprits.begin(), culprits.end(), rank);
  }
};

}  // namespace ranktrace::analysis
