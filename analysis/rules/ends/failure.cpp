
#include <fmt/format.h>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/knowledge/symptoms.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {
namespace {

struct Failure {
  const Record* rank;
  const Error* error;
};

Kind kind_of(const Error& error) {
  switch (error.kind) {
    case ErrorKind::python_exception:
    case ErrorKind::cpp_exception: return Kind::exception;
    case ErrorKind::signal: return Kind::crash;
    case ErrorKind::cuda_error: return Kind::cuda_error;
    case ErrorKind::nccl_error:
    case ErrorKind::mpi_error:
      return error.has(format::kTruncation) ? Kind::mismatch : Kind::comm_error;
    case ErrorKind::mpi_abort:
    case ErrorKind::exit: break;
  }
  return Kind::exited;
}

std::string innermost_frames(const Stack* stack) {
  constexpr size_t kNativeFrames = 4;
  if (stack == nullptr) return {};
  std::string text;
  for (const auto& frame : stack->python)
    text += fmt::format("{}:{} ", frame.source.path, frame.line);
  for (size_t index = 0; index < std::min(stack->native.size(), kNativeFrames); ++index) {
    text += fmt::format("{:x} ", stack->native[index].address);
  }
  return text;
}

// Equal for the same error at the same place.
std::string signature_of(const Error& error) {
  return fmt::format("{} {} {} {} {} {} {}", name_of(error.kind), error.type, error.thrown_type,
                     error.kind == ErrorKind::mpi_error ? 0 : error.code,
                     error.machine_state ? error.machine_state->faulting_frame().address : 0,
                     innermost_frames(error.stack.get()), innermost_frames(error.thrown_at.get()));
}

bool precedes(const Failure& left, const Failure& right) {
  return share_clock(*left.rank, *right.rank) ? left.error->time < right.error->time
                                              : left.error->position < right.error->position;
}

}  // namespace

Outcome find_failure(const Evidence& evidence) {
  const Job& job = evidence.job;
  std::vector<Failure> failures;
  for (const Record& rank : job.ranks) {
    const Error* error = fatal_error(rank);
    if (error != nullptr && !is_symptom(rank, *error)) failures.push_back({&rank, error});
  }
  if (failures.empty()) return {};

  Failure first = failures.front();
  for (const Failure& failure : failures) first = precedes(failure, first) ? failure : first;
  Finding finding{.kind = kind_of(*first.error),
                  .witness = first.rank,
                  .time = first.error->time,
                  .error = first.error,
                  .operation = last_communication(*first.rank)};

  // A different, later error may be a consequence that we cannot recognize, so it is only named.
  const auto full_signature = [](const Failure& failure) {
    const Error* call = failed_gpu_call_before(*failure.rank, failure.error);
    return signature_of(*failure.error) + (call == nullptr ? "" : signature_of(*call));
  };
  const std::string signature = full_signature(first);
  found::Failure what;
  for (const Failure& failure : failures) {
    (full_signature(failure) == signature ? finding.culprits : what.failed_otherwise)
        .push_back(failure.rank->rank());
  }
  if (first.error->has(format::kTruncation)) what.truncated = truncated_receive(*first.rank);
  finding.what = std::move(what);
  return Outcome::of(std::move(finding));
}

}  // namespace ranktrace::analysis
