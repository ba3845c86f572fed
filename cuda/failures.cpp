#include "cuda/failures.h"

#include "common/files.h"
#include "common/gpu_errors.h"
#include "common/spin_lock.h"
#include "common/timing.h"
#include "cuda/devices.h"
#include "plugin/failures/failure.h"
#include "plugin/stacks/stacks.h"
#include "record/live/live_folder.h"

namespace ranktrace::cuda {
namespace {

using plugin::Priority;
using plugin::Ref;
using plugin::Session;
using record::shared;
namespace format = record::format;

constexpr size_t kMaxMessageBytes = 1024;

common::SpinLock lock;
uint64_t failure_count = 0;
std::atomic<bool> was_reset = false;

struct ThreadFailures {
  uint64_t last = 0;  // Its place among the failures of all threads.
  uint32_t count = 0;
  bool is_open = false;
};
thread_local ThreadFailures own;

bool is_open(const format::Error* error) {
  return error != nullptr && (error->call_flags & format::kSurvived) == 0;
}

// A job may fail and retry without end, so each of these entries is written over.
void store(Session& session, Ref& ref, const format::Error& error) {
  if (auto* entry = session.writer.edit<format::Error>(ref)) {
    *entry = error;
  } else {
    shared(ref).store(session.writer.add(format::EntryKind::error, error, Priority::failure));
  }
}

// The job's own work tells a reader most, and a look by our thread least.
int rank_as_witness(Purpose purpose) {
  if (purpose == Purpose::monitor) return 0;
  return purpose == Purpose::poll || purpose == Purpose::cleanup ? 1 : 2;
}

bool adds_to_fault(const format::Error* fault, Purpose purpose) {
  return !is_open(fault) || rank_as_witness(purpose) > rank_as_witness(fault->purpose);
}

void store_fault(Session& session, format::Error error) {
  Ref& ref = session.header().gpu.fault;
  const auto* fault = session.writer.edit<format::Error>(ref);
  if (!adds_to_fault(fault, error.purpose)) return;
  if (is_open(fault)) {
    error.time = fault->time;
    error.position = fault->position;
  }
  store(session, ref, error);
}

// What follows a failure on the way out must not hide it.
bool replaces(const format::Error& error, const format::Error* last) {
  // With its peers gone, a communicator refuses every call.
  const bool may_follow_transport =
      last != nullptr && last->kind == record::ErrorKind::nccl_error &&
      common::is_nccl_transport_error(last->code) && error.kind == last->kind &&
      !common::is_nccl_transport_error(error.code) &&
      error.time - last->time < timing::kTransportErrorAftermath;
  if (may_follow_transport) return false;
  if (!is_open(last) || error.time - last->time > timing::kFailedCallAftermath) return true;
  if (error.purpose == Purpose::cleanup || error.purpose == Purpose::poll) return false;
  return error.purpose != Purpose::probe || last->purpose == Purpose::probe;
}

// Later errors follow from the first, and NCCL's text for them replaces the one that says why.
void store_transport_failure(Session& session, const format::Error& error) {
  if (error.kind != record::ErrorKind::nccl_error || !common::is_nccl_transport_error(error.code))
    return;
  format::GpuProgress& progress = session.header().progress;
  const auto* first = session.writer.edit<format::Error>(progress.transport_failure);
  if (first == nullptr || first->time < shared(progress.birth_time).load() ||
      (error.time - first->time > timing::kAbortAftermath && error.position > first->position))
    store(session, progress.transport_failure, error);
}

void store_failure(Session& session, const format::Error& error) {
  store_transport_failure(session, error);
  format::Gpu& gpu = session.header().gpu;
  if (gpu.first_failure == 0) store(session, gpu.first_failure, error);
  auto* last = session.writer.edit<format::Error>(gpu.last_failure);
  const bool repeats = last != nullptr && last->kind == error.kind && last->code == error.code;
  if (repeats && error.purpose == Purpose::echo && own.last == failure_count) {
    last->call_flags &= ~format::kSurvived;
    last->time = error.time;
  } else if (replaces(error, last)) {
    store(session, gpu.last_failure, error);
    own.last = ++failure_count;
  }
  own.is_open = own.last == failure_count;
}

format::Error error_of(Session& session, const FailedCall& call) {
  format::Error error = plugin::new_error(session, call.kind);
  error.code = call.code;
  error.purpose = call.purpose;
  error.detail = last_device_of_thread();
  error.address = shared(session.header().gpu.launch_count).load();
  error.type = session.intern_text(call.name, Priority::routine);
  error.message =
      session.intern_text(common::slice(call.message, 0, kMaxMessageBytes), Priority::spare);
  if (call.purpose != Purpose::monitor) {
    error.stack = plugin::capture_stack(session, Priority::routine);
  }
  return error;
}

void flag_own_failure(uint8_t flag) {
  Session* session = plugin::current_session();
  if (session == nullptr) return;
  const common::SpinLock::Hold hold(lock);
  auto* last = session->writer.edit<format::Error>(session->header().gpu.last_failure);
  if (last != nullptr && own.last == failure_count) last->call_flags |= flag;
}

void survive_fault() {
  Session* session = plugin::current_session();
  if (session == nullptr || !was_reset.exchange(false)) return;
  const common::SpinLock::Hold hold(lock);
  auto* fault = session->writer.edit<format::Error>(session->header().gpu.fault);
  if (fault != nullptr) fault->call_flags |= format::kSurvived;
}

}  // namespace

bool is_failure(int result) {
  return result != kSuccess && result != kNotReady && result != kRuntimeUnloading &&
         result != kPeerAccessAlreadyEnabled;
}

void note_failure(const FailedCall& call) {
  const common::KeepErrno keep;
  Session* session = plugin::session_if_launched();
  if (session == nullptr) return;
  ++own.count;
  const bool is_fault = call.kind == record::ErrorKind::cuda_error && common::is_sticky(call.code);
  const auto* fault = session->writer.edit<format::Error>(session->header().gpu.fault);
  if (is_fault && !adds_to_fault(fault, call.purpose)) return;

  const format::Error error = error_of(*session, call);
  if (!is_fault) {
    const common::SpinLock::Hold hold(lock);
    return store_failure(*session, error);
  }
  was_reset.store(false);
  if (common::environment("CUDA_LAUNCH_BLOCKING") == "1") session->note(format::kBlockingLaunches);
  {
    const common::SpinLock::Hold hold(lock);
    store_fault(*session, error);
  }
  record::ring_bell(session->folder);
}

void note_success(Purpose purpose) {
  if (purpose != Purpose::work && purpose != Purpose::launch) return;
  if (own.is_open) {
    own.is_open = false;
    flag_own_failure(format::kSurvived);
  }
  if (was_reset.load(std::memory_order_relaxed)) survive_fault();
}

void note_description() {
  if (own.is_open) flag_own_failure(format::kDescribed);
}

uint32_t failures_of_thread() { return own.count; }

void note_reset() { was_reset.store(true); }

}  // namespace ranktrace::cuda
