
#include <fmt/format.h>

#include "analysis/graph/chains.h"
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
    case ErrorKind::signal:
    case ErrorKind::sanitizer: return Kind::crash;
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

// No rank that waits for this one can have been what this one waited for.
bool is_awaited_by_all(const Evidence& evidence, const Record& rank) {
  const WaitGraph& graph = evidence.graph;
  const ActorId own = evidence.job.index_of(rank);
  std::vector<ActorId> others;
  for (ActorId id = 0; id < graph.rank_count; ++id) {
    const Actor& leader = graph.actors[id];
    if (id == own ? leader.waits() : !leader.is_held_up() || leader.has_timed_out) return false;
    if (id != own) others.push_back(id);
  }
  if (!evidence.job.missing_ranks().empty()) return false;
  const Chains chains = follow_waits(evidence.job, graph, others);
  return others.empty() || (chains.gaps.empty() && chains.ends.size() == 1 &&
                            graph.leader_of(chains.ends.front().actor) == own);
}

bool is_own_failure(const Evidence& evidence, const Record& rank, const Error& error) {
  return !is_symptom(rank, error) ||
         (is_symptom_by_words_alone(rank, error) && is_awaited_by_all(evidence, rank));
}

}  // namespace

Outcome find_failure(const Evidence& evidence) {
  const Job& job = evidence.job;
  std::vector<Failure> failures;
  for (const Record& rank : job.ranks) {
    const Error* error = fatal_error(rank);
    if (error != nullptr && is_own_failure(evidence, rank, *error))
      failures.push_back({&rank, error});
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
