#include "collectives/nccl/call.h"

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
  const char* (*last_error)(Comm) = nullptr;
  plugin::bind(last_error, plugin::sibling_of(real_, "ncclGetLastError"));
  const char* text = last_error == nullptr ? nullptr : last_error(nullptr);
  cuda::note_failure(
      {record::ErrorKind::nccl_error, origin_.name, result, purpose, text == nullptr ? "" : text});
}

}  // namespace ranktrace::collectives::nccl
