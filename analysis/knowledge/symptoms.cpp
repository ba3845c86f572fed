#include "analysis/knowledge/symptoms.h"

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/knowledge/unrecorded_calls.h"
#include "common/gpu_errors.h"
#include "common/text.h"

namespace ranktrace::analysis {
namespace {

// MPI ends a waiting rank from within when a peer has aborted.
bool was_ended_by_mpi(const Record& rank, const Error& error) {
  const Operation* last = last_operation(rank);
  if (error.kind != ErrorKind::exit || !error.stack || last == nullptr ||
      last->state != State::started)
    return false;
  for (const NativeFrame& frame : error.stack->native) {
    const std::string_view module = frame.module ? common::base_name(frame.module->path) : "";
    if (!module.starts_with("libc.so")) return is_mpi_library(frame);
  }
  return false;
}

// torch's stores raise a plain RuntimeError when a peer does not come to make a group.
bool waited_in_vain_for_group(const Record& rank, const Error& error) {
  const Operation* last = last_operation(rank);
  return last != nullptr && last->state == State::failed && last->channel() == Channel::setup &&
         error.position == last->number && error.type == "RuntimeError" &&
         means(error, Meaning::timeout);
}

bool means_anywhere(const Error& error, Meaning meaning) {
  for (const Error* link = &error; link != nullptr; link = link->cause.get()) {
    if (means(*link, meaning)) return true;
  }
  return false;
}

}  // namespace

bool is_symptom(const Record& rank, const Error& error) {
  if (follows_stop_request(rank, error.time) || was_ended_by_mpi(rank, error)) return true;
  const Error* call = failed_gpu_call_before(rank, &error);
  // An aborted communicator refuses calls, and leaves wrong numbers on which kernels may fault.
  if (const auto time = breakdown_time(rank); time && (call == nullptr || *time <= call->time))
    return true;
  if (call != nullptr) return means(*call, Meaning::transport);
  if (const auto code = cuda_error_in(error)) return *code == common::kPeerMemoryError;
  if (lost_its_peers(rank) || gave_up_on_nccl(rank, error) || waited_in_vain_for_group(rank, error))
    return true;
  if (error.has(format::kTruncation)) return truncated_receive(rank) == nullptr;
  return means_anywhere(error, Meaning::transport);
}

bool is_symptom_by_words_alone(const Record& rank, const Error& error) {
  return error.kind <= ErrorKind::cpp_exception && means_anywhere(error, Meaning::transport) &&
         !follows_stop_request(rank, error.time) && unrecovered_failure(rank) == nullptr &&
         !breakdown_time(rank) && failed_gpu_call_before(rank, &error) == nullptr &&
         !gave_up_on_nccl(rank, error);
}

bool has_timed_out(const Record& rank) {
  const Error* broken = transport_failure(rank);
  if (const auto time = give_up_time(rank); time && (broken == nullptr || *time < broken->time))
    return true;
  if (broken != nullptr && means(*broken, Meaning::timeout)) return true;
  const Error* fatal = fatal_error(rank);
  if (fatal == nullptr || follows_stop_request(rank, fatal->time)) return rank.has_given_up;
  if (means_anywhere(*fatal, Meaning::timeout)) return true;
  return !lost_nccl_peers(rank) && gave_up_on_nccl(rank, *fatal);
}

}  // namespace ranktrace::analysis
