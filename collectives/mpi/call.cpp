#include "collectives/mpi/call.h"

#include <cstring>
#include <utility>

#include "collectives/mpi/buffer_checks.h"
#include "collectives/mpi/probing.h"
#include "collectives/values/checks.h"

namespace ranktrace::collectives::mpi {
namespace {

std::atomic<bool> tracing = false;
thread_local Call* current_call = nullptr;

}  // namespace

void set_tracing(bool on) { tracing.store(on); }

Call::Call(const char* name, plugin::Caller caller) : origin_{record::Runtime::mpi, name, caller} {
  Call* outer = current_call;
  if (outer != nullptr && outer->origin_.caller.frame > caller.frame && outer->self_ == outer) {
    // Another tool passes the outer call on under the same name.
    if (!outer->expects_callbacks_ || std::strcmp(outer->origin_.name, name) == 0) return;
    outer_ = outer;
  } else if (library().code.contains(caller.return_address)) {
    return;
  }
  self_ = this;
  current_call = this;
}

Call::~Call() {
  if (self_ != nullptr) current_call = outer_;
  self_ = nullptr;
}

bool Call::is_traced() const {
  return is_outermost() && tracing.load(std::memory_order_relaxed) &&
         plugin::current_session() != nullptr;
}

Future Call::begin(Group* group, const Tag& tag) {
  end_probing();
  const Future future = begin_operation(origin_, group, tag);
  begun_[begun_[0].number() == 0 ? 0 : 1] = future;
  return future;
}

Future Call::begin(const Description& description) {
  if (description.is_void()) return {};
  const Future future = begin(description.group(), description.tag());
  if (description.tag().kind < record::OperationKind::send) check_buffers(future, description);
  return future;
}

int Call::finish(int result) {
  if (result != kSuccess) [[unlikely]] {
    fail(result);
    return result;
  }
  for (const Future& future : begun_) {
    if (future.number() != 0) future.finish(true);
  }
  if (values::checks() == values::ValueChecks::all) check_result_of(begun_[0]);
  return result;
}

// No peer sees a call with a bad argument, so the next one takes its place among theirs.
void Call::fail(int error) {
  for (const Future& future : std::exchange(begun_, {})) {
    if (future.number() == 0) continue;
    if (is_bad_argument(error)) refuse(future);
    // Data has come, so the call got past its start, and keeps its place for certain.
    if (class_of_error(error) == abi().truncation_error) future.advance(record::State::awaited);
    future.finish(false);
  }
}

void Call::fail_current() {
  if (current_call == nullptr || current_call->self_ != current_call) return;
  for (const Future& future : current_call->begun_) future.finish(false);
}

void Call::leave_current(int error) {
  Call* call = current_call;
  if (call == nullptr || call->self_ != call) return;
  call->fail(error);
  call->self_ = nullptr;
  current_call = call->outer_;
}

}  // namespace ranktrace::collectives::mpi
