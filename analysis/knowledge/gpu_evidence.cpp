#include "analysis/knowledge/gpu_evidence.h"

#include <algorithm>
#include <csignal>

#include "analysis/knowledge/evidence.h"
#include "common/gpu_errors.h"
#include "common/text.h"
#include "common/timing.h"

namespace ranktrace::analysis {
namespace {

using common::contains;

bool is_exception(const Error& error) {
  return error.kind == ErrorKind::python_exception || error.kind == ErrorKind::cpp_exception;
}

bool mentions(const Error& error, const Error& call) {
  std::string text = error.type + ' ' + error.thrown_type + ' ' + error.message;
  if (!call.message.empty() && contains(text, call.message)) return true;
  std::transform(text.begin(), text.end(), text.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  return contains(text, "cuda") || contains(text, "nccl");
}

// An exception says what it is about, and an exit or abort does not.
bool may_follow(const Error& ending, const Error& call) {
  if (ending.kind == ErrorKind::mpi_error) return false;
  if (ending.kind == ErrorKind::signal) return ending.code == SIGABRT;
  if (!is_exception(ending) && root_exception(ending) == nullptr) return true;
  for (const Error* link = &ending; link != nullptr; link = link->cause.get()) {
    if (is_exception(*link) && mentions(*link, call)) return true;
  }
  return false;
}

template <typename Accept>
bool communicated_after(const Record& rank, const Error& call, Accept accept) {
  return std::any_of(rank.operations.begin(), rank.operations.end(), [&](const Operation& later) {
    return later.number > call.position && is_communication(later) && accept(later);
  });
}

}  // namespace

const Error* open_fault(const Record& rank) {
  const Error* fault = rank.gpu.fault.get();
  return fault != nullptr && !fault->has(format::kSurvived) ? fault : nullptr;
}

const Error* failed_gpu_call_before(const Record& rank, const Error* ending) {
  const auto time = ending != nullptr ? ending->time : departure_time(rank);
  if (const Error* fault = open_fault(rank); fault != nullptr && (!time || fault->time <= *time)) {
    return fault;
  }
  const Error* call = rank.gpu.last_failure.get();
  if (call == nullptr || !time || call->has(format::kSurvived) || call->time > *time ||
      *time - call->time > timing::kReactionToFailedCall) {
    return nullptr;
  }
  const bool was_only_asking = call->purpose == Purpose::probe && !call->has(format::kDescribed);
  // The rest of a group's calls follow a refused one.
  const bool went_on = communicated_after(rank, *call, [](const Operation& later) {
    return later.runtime != Runtime::nccl || later.state != State::failed;
  });
  return was_only_asking || went_on || (ending != nullptr && !may_follow(*ending, *call)) ? nullptr
                                                                                          : call;
}

bool lost_nccl_peers(const Record& rank) {
  const Error* call = rank.gpu.last_failure.get();
  return call != nullptr && means(*call, Meaning::transport) &&
         !communicated_after(rank, *call, [](const Operation& later) {
           return later.runtime == Runtime::nccl && later.state == State::completed;
         });
}

bool gave_up_on_nccl(const Record& rank, const Error& ending) {
  const bool gives_no_reason = !is_exception(ending) && root_exception(ending) == nullptr &&
                               (ending.kind != ErrorKind::signal || ending.code == SIGABRT);
  for (auto at = rank.operations.rbegin(); at != rank.operations.rend(); ++at) {
    if (at->runtime != Runtime::nccl || !is_communication(*at)) continue;
    if (at->state == State::completed) break;
    const bool was_aborted = at->state == State::failed && at->end_time <= ending.time;
    const bool is_pending = at->state == State::posted || at->state == State::started ||
                            (at->state == State::failed && !was_aborted);
    const int64_t waited = (was_aborted ? at->end_time : ending.time) - at->start_time;
    if ((was_aborted || (is_pending && gives_no_reason)) && waited >= timing::kSettledWait)
      return true;
  }
  return false;
}

std::optional<int> cuda_error_in(const Error& error) {
  constexpr int kOutOfMemory = 2;
  // NCCL never clears its last message, so with any other code that may be an old one.
  const bool wraps_cuda =
      error.kind == ErrorKind::nccl_error && error.code == common::kNcclUnhandledCudaError;
  const Error* root = is_exception(error) || wraps_cuda ? &error : root_exception(error);
  for (const Error* link = root; link != nullptr;
       link = link->has(format::kExplicitCause) ? link->cause.get() : nullptr) {
    const std::string_view message = link->message;
    if (means(*link, Meaning::out_of_memory)) return kOutOfMemory;
    if (!means(*link, Meaning::cuda)) continue;
    for (const common::CudaError& sticky : common::kStickyErrors) {
      if (contains(message, sticky.text) || contains(message, sticky.name)) return sticky.code;
    }
    return 0;
  }
  return std::nullopt;
}

}  // namespace ranktrace::analysis
