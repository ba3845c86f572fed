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

bool has_completed_after(const Record& rank, const Error& call) {
  return communicated_after(rank, call, [](const Operation& later) {
    return later.runtime == Runtime::nccl && later.state == State::completed;
  });
}

// What goes wrong while a rank is on its way out excuses nothing.
bool is_first_trouble(const Record& rank, int64_t time) {
  const Error* fatal = fatal_error(rank);
  return fatal == nullptr || time <= fatal->time;
}

// After an abort the streams run on, so work that completes at once shows nothing.
bool has_recovered_since(const Record& rank, int64_t time) {
  const Error* fatal = fatal_error(rank);
  if (fatal != nullptr && fatal->has(format::kOnWorkerThread) &&
      fatal->time - time < timing::kAbortAftermath &&
      (fatal->kind == ErrorKind::signal ? fatal->code == SIGABRT
                                        : means(*fatal, Meaning::transport)))
    return false;  // A watchdog has ended it.
  const Operation* last = find_latest(rank, [](const Operation& each) {
    return each.state == State::completed && is_communication(each);
  });
  return rank.gpu.birth_time > time ||
         (last != nullptr && last->start_time - time > timing::kAbortAftermath);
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

const Error* transport_failure(const Record& rank) {
  const Error* failure = rank.gpu.transport_failure.get();
  if (failure == nullptr || !is_first_trouble(rank, failure->time) ||
      has_recovered_since(rank, failure->time))
    return nullptr;
  // A call may fail and leave its communicator in order. An error that a poll tells of never does.
  const bool was_aborted =
      find_latest(rank, [&](const Operation& each) {
        return each.number > failure->position && each.tag.kind == OperationKind::free_group;
      }) != nullptr;
  return failure->purpose == Purpose::poll || was_aborted || !has_completed_after(rank, *failure)
             ? failure
             : nullptr;
}

std::optional<int64_t> give_up_time(const Record& rank) {
  const int64_t time = rank.gpu.give_up_time;
  const bool stands = time != 0 && is_first_trouble(rank, time) &&
                      !follows_stop_request(rank, time) && !has_recovered_since(rank, time);
  return stands ? std::optional(time) : std::nullopt;
}

std::optional<int64_t> breakdown_time(const Record& rank) {
  const auto given_up = give_up_time(rank);
  const Error* failure = transport_failure(rank);
  return failure == nullptr ? given_up : std::min(failure->time, given_up.value_or(INT64_MAX));
}

bool lost_nccl_peers(const Record& rank) {
  const Error* call = rank.gpu.last_failure.get();
  return transport_failure(rank) != nullptr ||
         (call != nullptr && means(*call, Meaning::transport) &&
          is_first_trouble(rank, call->time) && !has_completed_after(rank, *call));
}

bool gave_up_on_nccl(const Record& rank, const Error& ending) {
  if (const auto time = give_up_time(rank); time && *time <= ending.time) return true;
  const Error* exception = is_exception(ending) ? &ending : root_exception(ending);
  if (exception != nullptr ? !means(*exception, Meaning::timeout)
                           : ending.kind == ErrorKind::signal && ending.code != SIGABRT)
    return false;
  const bool is_blocked = rank.gpu.calls_under_way != 0 && exception == nullptr;
  return find_latest(rank, [&](const Operation& work) {
           if (work.runtime != Runtime::nccl || !is_communication(work) ||
               !work.is_open_or_failed() ||
               (work.state == State::failed && work.end_time <= ending.time))
             return false;
           if (ending.has(format::kAfterPolling) || work.state == State::started)
             return ending.time - work.start_time >= timing::kSettledWait;
           // That a host is ahead of its GPU shows no wait for a peer.
           if (work.start_on_gpu == Start::not_yet) return false;
           const int64_t waited = ending.time - std::max(work.start_time, work.gpu_start_time);
           return is_blocked ? waited >= timing::kSettledWait
                             : waited >= timing::kAbortAftermath && !work.is_message();
         }) != nullptr;
}

bool mentions(const Error& error, const Error& call) {
  std::string text = error.type + ' ' + error.thrown_type + ' ' + error.wording();
  if (!call.message.empty() && contains(text, call.message)) return true;
  std::transform(text.begin(), text.end(), text.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  return contains(text, "cuda") || contains(text, "nccl");
}

std::optional<int> cuda_error_in(const Error& error) {
  constexpr int kOutOfMemory = 2;
  // NCCL never clears its last message, so with any other code that may be an old one.
  const bool wraps_cuda =
      error.kind == ErrorKind::nccl_error && error.code == common::kNcclUnhandledCudaError;
  const Error* root = is_exception(error) || wraps_cuda ? &error : root_exception(error);
  for (const Error* link = root; link != nullptr;
       link = link->has(format::kExplicitCause) ? link->cause.get() : nullptr) {
    const std::string_view message = link->wording();
    if (means(*link, Meaning::out_of_memory)) return kOutOfMemory;
    if (!means(*link, Meaning::cuda)) continue;
    for (const common::CudaError& sticky : common::kStickyErrors) {
      if (contains(message, sticky.text) || contains(message, sticky.name)) return sticky.code;
    }
    return 0;
  }
  return std::nullopt;
}

bool is_of_other_process(const Record& rank, const format::Xid& xid) {
  return !rank.gpu.fault && common::meaning_of_xid(xid.number).cause == common::XidCause::program;
}

}  // namespace ranktrace::analysis
