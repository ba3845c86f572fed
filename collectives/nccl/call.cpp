#include "collectives/nccl/call.h"

#include "common/timing.h"
#include "plugin/binding/lookup.h"
#include "plugin/binding/routing.h"
#include "plugin/identity/process_facts.h"

namespace ranktrace::collectives::nccl {
namespace {

thread_local bool is_inside_call = false;
std::atomic<bool> has_traced_any = false;

}  // namespace

Call::Call(const char* name, void* real, plugin::Caller caller)
    : origin_{record::Runtime::nccl, name, caller},
      real_(real),
      is_traced_(!is_inside_call && real != nullptr && plugin::process_facts().enabled),
      failures_before_(cuda::failures_of_thread()) {
  if (!is_traced_) return;
  is_inside_call = true;
  if (!has_been_traced()) has_traced_any.store(true);
}

Call::~Call() {
  if (is_traced_) is_inside_call = false;
}

bool Call::is_under_way() { return is_inside_call; }

bool Call::has_been_traced() { return has_traced_any.load(std::memory_order_relaxed); }

void Call::note_failure(int result, Purpose purpose) const {
  // The CUDA call that failed inside says more.
  if (result == common::kNcclUnhandledCudaError && cuda::failures_of_thread() != failures_before_) {
    return;
  }
  cuda::note_failure(
      {record::ErrorKind::nccl_error, origin_.name, result, purpose, last_warning()});
}

void Call::note_absence_of_errors() const {
  plugin::Session* session = plugin::current_session();
  if (session == nullptr) return;
  record::format::GpuProgress& progress = session->header().progress;
  const int64_t now = common::roughly_now();
  const int64_t before = record::shared(progress.nccl_poll_time).load(std::memory_order_relaxed);
  // torch also asks at every collective.
  if (now - before < timing::kMonitorPass ||
      record::shared(progress.nccl_poll_time).exchange(now) != before)
    return;
  decltype(progress.nccl_warning) text{};
  const std::string_view warning = last_warning();
  std::copy_n(warning.data(), std::min(warning.size(), text.size()), text.data());
  progress.nccl_warning = text;
}

std::string_view Call::last_warning() const {
  const char* (*last_error)(Comm) = nullptr;
  plugin::bind(last_error, plugin::sibling_of(real_, "ncclGetLastError"));
  const char* text = last_error == nullptr ? nullptr : last_error(nullptr);
  return text == nullptr ? "" : text;
}

}  // namespace ranktrace::collectives::nccl
