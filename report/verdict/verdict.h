// The finding in words, with its evidence resolved.
#pragma once

#include <optional>

#include "report/names.h"
#include "report/verdict/explain.h"
#include "report/verdict/slowdown.h"

namespace ranktrace::report {

struct SuspectLaunch {
  std::string kernel;  // Empty if unknown.
  std::optional<Frame> location;
  int count = 0;
};

struct CudaError {
  int code = 0;  // 0 if a framework's message gave none.
  std::string name;
  std::string call;  // Empty if none of the job's recorded calls returned it.
  bool is_sticky = false;
  bool is_exact = false;                // That call caused it, and did not only see it.
  std::vector<SuspectLaunch> launches;  // Not known to have finished; the latest first.
  bool has_earlier_launches = false;
};

// A GPU that does not get on.
struct Halt {
  std::string last_completed;  // Empty if the record holds no such operation.
  std::optional<Frame> last_location;
  std::vector<SuspectLaunch> launches;  // Since then, and before the halt; the oldest first.
};

// What one rank has to say about its own end.
struct RankReport {
  const Record* rank = nullptr;
  std::string headline;
  std::vector<Explanation> errors;  // The first is the headline's.
  std::optional<Frame> location;
  bool location_is_cause = false;  // Else it is only the last place where the rank was seen.
  std::optional<CudaError> cuda;
  std::optional<Halt> halt;
  Trace stack;  // Where it is, if no error says so.
  Trace worker_stack;
  int worker_pid = 0;
  std::vector<std::string> notes;
};

// Ranks that are not to blame and were at the same place.
struct Bystanders {
  std::vector<int> ranks;
  std::string operation;  // Empty if they were outside any.
  bool is_open = false;   // Else it is their last, whose end was not seen.
  bool waited_for_culprit = false;
  std::optional<Frame> location;
};

struct ShownSide {
  std::vector<int> ranks;
  std::string text;
  std::optional<Frame> location;
  std::optional<Frame> parting;  // Where it leaves another side, if the locations do not show that.
  std::string callee;            // The function that it calls there.
};

struct ShownStandstill {
  int rank = 0;
  bool is_at_gpu = false;
  std::string text;
};

struct ShownGap {
  analysis::Gap gap;
  std::string text;
};

// The facts of a `bad_value`.
struct ShownValue {
  std::string_view problem;
  std::vector<int> ranks;          // Whose inputs were bad, or that were compared.
  std::vector<std::string> names;  // Of parameters, or of a variable.
  bool has_ended_job = false;
};

struct OtherFinding {
  Kind kind = Kind::healthy;
  std::vector<int> ranks;
  std::string text;
};

struct Verdict {
  Kind kind = Kind::healthy;
  analysis::Certainty certainty = analysis::Certainty::likely;
  std::vector<int> culprits;
  std::string summary;
  std::string message;
  std::optional<Frame> location;
  std::optional<int64_t> step;             // As the job labelled it.
  std::optional<uint64_t> training_steps;  // How many it had done, if it has an optimizer.
  std::string module;                      // Of torch, from which the exception came.
  std::string next_step;
  std::string_view slow_part;  // "gpu" or "host", for a straggler among GPUs.
  std::optional<RankReport> report;
  std::optional<ShownValue> value;
  std::vector<ShownStandstill> standstills;  // Only where a GPU or a dump is involved.
  std::vector<ShownSide> sides;
  std::vector<Bystanders> bystanders;
  std::vector<std::string> notes;
  std::vector<ShownGap> gaps;
  std::vector<OtherFinding> others;
  std::optional<OtherFinding> first_failure;  // The verdict on a restarted job's first attempt.
  std::optional<ShownSlowdown> slowdown;      // Only `ranktrace report` takes the time for it.
};

Verdict make_verdict(const Job& job, const Diagnosis& diagnosis, Symbolizer& symbolizer);

// "train.py:31"
std::string name_location(const Frame& frame);

// The same between two texts, as in " at train.py:31". All of it is empty without a frame.
std::string name_location(const std::optional<Frame>& frame, std::string_view before = {},
                          std::string_view after = {});

// "through trainer.py:90 in fit, which calls save", for a side that has a parting.
std::string name_parting(const ShownSide& side);

// "train.py:31 (scale) x3"
std::string name_launch(const SuspectLaunch& launch);

}  // namespace ranktrace::report
