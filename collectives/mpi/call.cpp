#include "collectives/mpi/call.h"

namespace ranktrace::collectives::mpi {
namespace {

std::atomic<bool> tracing = false;
thread_local Call* current_call = nullptr;

}  // namespace

void set_tracing(bool on) { tracing.store(on); }

Call::Call(const char* name, plugin::Caller caller) : origin_{record::Runtime::mpi, name, caller} {
  const Call* outer = current_call;
  const bool is_nested =
      outer != nullptr && outer->origin_.caller.frame > caller.frame && outer->self_ == outer;
  if (is_nested || library().code.contains(caller.return_address)) return;
  self_ = this;
  current_call = this;
}

Call::~Call() {
  if (self_ != nullptr) current_call = nullptr;
  self_ = nullptr;
}

bool Call::is_traced() const {
  return is_outermost() && tracing.load(std::memory_order_relaxed) &&
         plugin::current_session() != nullptr;
}

Future Call::begin(Group* group, const Tag& tag) {
  const Future future = begin_operation(origin_, group, tag);
  begun_[begun_[0].number() == 0 ? 0 : 1] = future;
  return future;
}

Future Call::begin(const Description& description) {
  return description.is_void() ? Future() : begin(description.group(), description.tag());
}

int Call::finish(int result) {
  for (const Future& future : begun_) {
    if (future.number() != 0) future.finish(result == kSuccess);
  }
  return result;
}

void Call::fail_current() {
  if (current_call != nullptr && current_call->self_ == current_call) current_call->finish(-1);
}

}  // namespace ranktrace::collectives::mpi
