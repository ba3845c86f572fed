#include "cuda/runtime_call.h"

#include "cuda/devices.h"
#include "cuda/modes.h"
#include "plugin/failures/polling.h"

namespace ranktrace::cuda {
namespace {

thread_local bool is_inside_hook = false;

}  // namespace

bool RuntimeCall::is_inside() { return is_inside_hook && modes().runtime; }

// A watchdog polls all the time, whatever the rank's own threads do.
RuntimeCall::Inside::Inside(Purpose purpose)
    : session_(purpose == Purpose::poll ? nullptr : plugin::current_session()),
      was_inside_(std::exchange(is_inside_hook, true)) {
  if (session_ != nullptr) record::shared(session_->header().watch.cuda_calls).fetch_add(1);
}

RuntimeCall::Inside::~Inside() {
  is_inside_hook = was_inside_;
  if (session_ != nullptr) record::shared(session_->header().watch.cuda_calls).fetch_sub(1);
}

void RuntimeCall::note(int result) const {
  if (!modes().runtime) return;
  if (result == kSuccess) {
    note_success(purpose_);
    plugin::Session* session = purpose_ == Purpose::work ? plugin::current_session() : nullptr;
    if (session != nullptr) note_current_device(*session);
  } else if (result == kNotReady) {
    plugin::Polling::note_question();
  } else if (is_failure(result)) {
    const char* (*describe)(int) = nullptr;
    plugin::bind(describe, plugin::sibling_of(real_, "cudaGetErrorString"));
    const char* message = describe == nullptr ? nullptr : describe(result);
    note_failure({record::ErrorKind::cuda_error, plain_name(symbol_), result, purpose_,
                  message == nullptr ? "" : message});
  }
}

std::string_view plain_name(std::string_view symbol) {
  symbol = common::slice(symbol, symbol.find_first_not_of('_'));
  return common::take_field(symbol, '_');
}

}  // namespace ranktrace::cuda
