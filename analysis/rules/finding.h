// What a rule concludes, as data. It points into the job, and has been neither symbolized nor
// worded.
#pragma once

#include <algorithm>
#include <array>
#include <variant>

#include "analysis/graph/alignment.h"
#include "analysis/graph/waits.h"
#include "analysis/rules/call_findings.h"
#include "analysis/rules/value_findings.h"
#include "analysis/slowness/loss.h"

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
  bad_value,
  cuda_error,
  comm_error,
  interrupted,
  incomplete
};

constexpr std::string_view name_of(Kind kind) {
  constexpr std::array kNames{"healthy",    "exception",  "crash",       "killed",    "exited",
                              "mismatch",   "stuck",      "deadlock",    "straggler", "bad_value",
                              "cuda_error", "comm_error", "interrupted", "incomplete"};
  return kNames.at(static_cast<size_t>(kind));
}

enum class Certainty {
  proved,  // Nothing that the job may yet do can refute it.
  likely,
  possible,  // A gap in the evidence bears on it.
};

constexpr std::string_view name_of(Certainty certainty) {
  constexpr std::array kCertainties{"proved", "likely", "possible"};
  return kCertainties.at(static_cast<size_t>(certainty));
}

// What must be equal among the calls of one collective.
enum class Attribute { operation, root, reduction, type, size, shape, members, count };

// Ranks that did the same in a mismatch.
struct Side {
  RankSet ranks;
  Call call;              // Of one of them.
  bool has_left = false;  // They left without the operation, and `call` is the last one, if any.
};

namespace found {

struct Nothing {};

// Nothing was found, but a gap may hide a failure.
struct Unchecked {};

struct Failure {
  RankSet failed_otherwise;
  const Operation* truncated = nullptr;  // The receive that had too little room.
  const Error* passed_on_as = nullptr;   // What the other ranks raised once they had learnt of it.
};

struct GpuFault {
  RankSet faulted_later;
  const Operation* without_storage = nullptr;
};

struct Killed {
  bool left_no_mark = false;  // Else the witness's request to stop says by what.
};

struct MissingStorage {};

// An exception led the culprit into an operation that the others never made.
struct Unwinding {};

struct LeftEarly {
  bool has_finalized = false;
  bool skipped_mpi_finalize = false;
};

struct Mismatch {
  Attribute attribute = Attribute::operation;
  Call own{};  // Each operation is null if that side left without it.
  Call usual{};
  bool has_parted_earlier = false;       // At the finding's operation.
  const ThrowSite* swallowed = nullptr;  // The culprit alone had it, before it parted.
  bool is_swallowed_cause = false;
};

struct ForgottenMismatch {
  uint64_t group = 0;
  bool is_in_arguments = false;  // In a type or a size.
};

struct SkippedGroup {
  Call skipped{};  // As another rank made it.
};

// Where a chain of waits ends.
struct Standstill {
  enum class Part { host, process, gpu_under_host, gpu_before_operation, gpu_in_operation };

  const Record* rank = nullptr;
  Part part = Part::host;
  Call operation{};  // The one that its GPU did not start or finish; else one that lacks the rank.

  [[nodiscard]] bool is_at_gpu() const { return part >= Part::gpu_under_host; }
  [[nodiscard]] bool is_at_own_operation() const { return part >= Part::gpu_before_operation; }
};

struct Stuck {
  std::vector<Standstill> standstills;  // Of the culprits, or if there are none, of the suspects.
  RankSet suspects;                     // The waits may or may not be for these.
};

struct LostNode {};

// A wait has lasted or timed out, and leads to a gap or to nobody.
struct UnexplainedWait {
  bool has_timed_out = false;
  bool has_operation_under_way = true;
  Call started_by_all{};  // A collective that every member's GPU is inside, if there is one.
};

// The culprits' own connections failed, before anybody else had any trouble.
struct TransportFailure {
  bool is_at_own_end = false;  // Else the other end of the link may be at fault.
  RankSet failed_later;
};

// Errors that are all symptoms.
struct BrokenCommunication {
  RankSet failed;
};

struct StoppedJob {
  enum class Doubt { none, long_wait, absent_rank, launcher_without_plugin };

  Doubt doubt = Doubt::none;
  int signal = 0;
  int64_t longest_wait = 0;
  RankSet awaited;
};

struct Straggler {
  const Record* peer = nullptr;  // A rank that waits for the culprits; null if there are none.
  Cause cause = Cause::rank;
  const Stack* site = nullptr;  // Of the witness's pauses.
  int64_t cost = 0;
  int64_t span = 0;

  // Where GPUs wait in a group's collectives.
  const Checkpoint* late_call = nullptr;
  uint64_t collectives = 0;
  std::optional<int64_t> extra_computing;  // The part of the cost that went on its GPU.
  bool halves_speed = false;               // Against the same work, evened out among the ranks.

  [[nodiscard]] bool is_gpu_slow() const { return extra_computing.value_or(0) * 2 > cost; }
};

}  // namespace found

// A Python exception that the witness alone had, and that never reached the log as an error.
struct Swallowed {
  enum class Effect {
    unknown,  // It is only worth a note.
    skipped,  // It made the rank skip a call, or leave.
    starved,  // The rank waits for a thread or a task that it ended.
    retried,  // The rank has it again and again.
  };

  const Raise* raise = nullptr;
  Effect effect = Effect::unknown;

  [[nodiscard]] bool is_cause() const { return effect != Effect::unknown; }
};

struct Finding {
  found::AboutCallsOr<found::Nothing, found::Unchecked, found::Failure, found::GpuFault,
                      found::Killed, found::MissingStorage, found::Unwinding, found::LeftEarly,
                      found::Mismatch, found::ForgottenMismatch, found::SkippedGroup, found::Stuck,
                      found::LostNode, found::UnexplainedWait, found::TransportFailure,
                      found::BrokenCommunication, found::StoppedJob, found::Straggler,
                      found::BadInput, found::Drift, found::SwappedKeys>
      what;
  Kind kind = Kind::healthy;
  RankSet culprits;

  // The rank whose evidence is shown, and when its trouble began by that rank's clock.
  const Record* witness = nullptr;
  int64_t time = 0;
  const Error* error = nullptr;
  const Operation* operation = nullptr;  // Gives the location if the error has none.
  const Snapshot* snapshot = nullptr;
  const KeptCall* kept_call = nullptr;  // Holds `operation`, which may have left the ring.
  bool is_at_gpu = false;               // It is the witness's GPU that stands at `operation`.

  Swallowed swallowed;
  bool is_by_habit =
      false;  // No majority names the culprits: they left a pattern that all had kept.

  std::vector<Side> sides;
  const Operation* disputed = nullptr;  // Where a mismatch showed, which may be after `operation`.

  std::vector<Wait> waits;
  int64_t duration = 0;  // Of the longest.

  std::vector<Gap> limits;  // The gaps that kept it from saying more.
  Certainty certainty = Certainty::likely;
  bool is_hang = false;  // Ranks are proved to wait in vain.

  template <typename What>
  [[nodiscard]] const What* as() const {
    return std::get_if<What>(&what);
  }
  [[nodiscard]] bool is_proved() const { return certainty == Certainty::proved; }
  [[nodiscard]] bool blames(int rank) const {
    return std::binary_search(culprits.begin(), culprits.end(), rank);
  }

  // The witness's own stack shows where it is, and no operation does.
  [[nodiscard]] bool is_about_idle_host() const {
    return (kind == Kind::stuck || kind == Kind::interrupted) && witness != nullptr && !is_at_gpu;
  }

  // A watcher that sees only some ranks of a job says nothing for that alone.
  [[nodiscard]] bool shows_trouble() const {
    return as<found::Nothing>() == nullptr && as<found::Unchecked>() == nullptr;
  }
};

// The finding that is the verdict.
struct Diagnosis : Finding {
  std::vector<Finding> others;  // They rank below it, and may be mere consequences.
  std::vector<Gap> gaps;        // All that was not recorded, not read or not checked.
};

}  // namespace ranktrace::analysis
