#include "plugin/failures/crash.h"

#include <unistd.h>

#include <csignal>
#include <cstring>

#include "common/clock.h"
#include "common/files.h"
#include "common/timing.h"
#include "plugin/failures/failure.h"
#include "plugin/failures/signal_stack.h"
#include "plugin/identity/process_facts.h"
#include "plugin/python/handled.h"
#include "plugin/stacks/guarded.h"
#include "plugin/stacks/machine.h"
#include "plugin/stacks/stacks.h"

namespace ranktrace::plugin {
namespace {

using record::ErrorKind;
namespace format = record::format;

constexpr size_t kMaxStackCopy = size_t{256} << 10;
constexpr size_t kMaxModules = 2048;

// The handler may be on a small stack of the job's, so the work is done on this one.
alignas(16) std::array<char, size_t{512} << 10> work_stack;
ucontext_t handler_context;
ucontext_t work_context;
const Fault* fault_to_report = nullptr;
std::atomic<pid_t> crashed_process = 0;
std::atomic<pid_t> crashed_thread = 0;

Ref record_machine_state(Session& session, const ucontext_t& context) {
  format::MachineState state = machine_state_of(context);
  std::array<Ref, kMaxModules> modules{};
  state.module_count = intern_all_modules(session, modules, Priority::failure);
  const AddressRange stack = readable_stack(state.stack_address, top_of_own_stack(), kMaxStackCopy);
  state.stack_address = stack.start;
  const size_t module_bytes = state.module_count * sizeof(Ref);
  const auto entry = session.writer.allocate(format::EntryKind::machine_state,
                                             sizeof state + module_bytes + stack.end - stack.start,
                                             Priority::failure);
  if (entry.ref == 0) return 0;
  std::memcpy(entry.bytes, &state, sizeof state);
  std::memcpy(entry.bytes + sizeof state, modules.data(), module_bytes);
  copy_stack(stack, entry.bytes + sizeof state + module_bytes);
  return entry.ref;
}

bool is_stack_overflow(const Fault& fault) {
  constexpr uint64_t kBelowStackPointer = uint64_t{64} << 10;
  const uint64_t stack_pointer = machine_state_of(*fault.context).stack_address;
  return fault.signal == SIGSEGV && fault.address + kBelowStackPointer >= stack_pointer &&
         fault.address < top_of_own_stack();
}

void record_and_report(Session& session, const Fault& fault) {
  format::Error error = new_error(session, ErrorKind::signal);
  error.code = fault.signal;
  error.detail = fault.code;
  error.address = fault.address;
  if (fault.sender != getpid()) error.sender = fault.sender;
  if (is_stack_overflow(fault)) error.flags |= format::kStackOverflow;
  error.machine_state = record_machine_state(session, *fault.context);
  survive([&] {
    python::Frames frames;
    python::capture_or_main_thread(frames);
    if (frames.count > 0) error.stack = intern_stack(session, {}, frames, Priority::failure);
  });
  // std::terminate ends in abort, with the exception still at hand.
  if (const auto thrown = current_exception();
      thrown && fault.signal == SIGABRT && error.sender == 0) {
    error.kind = ErrorKind::cpp_exception;
    survive([&] { describe_thrown(session, *thrown, error); });
  }
  survive([&] { error.cause = python::handled_exception(session); });
  survive([&] { fail(session, error, fault.context); });
}

void work() {
  // A second fault must land on this stack, not on top of the first handler's frames.
  const stack_t none{nullptr, SS_DISABLE, 0};
  stack_t signal_stack{};
  change_signal_stack(&none, &signal_stack);
  if (Session* session = session_for_failure()) record_and_report(*session, *fault_to_report);
  change_signal_stack(&signal_stack, nullptr);
}

}  // namespace

void report_crash(const Fault& fault) {
  if (!is_own_process()) return;
  const common::KeepErrno keep;
  if (crashed_process.exchange(getpid()) == getpid()) {
    if (crashed_thread.load() == gettid()) return;
    // The first thread is about to report, and then ends the process with its own signal.
    common::wait_until(timing::kFirstCrashHeadStart, [] { return false; });
    return wait_for_failing_thread();
  }
  crashed_thread = gettid();
  fault_to_report = &fault;
  getcontext(&work_context);
  work_context.uc_stack = {work_stack.data(), 0, work_stack.size()};
  work_context.uc_link = &handler_context;
  sigfillset(&work_context.uc_sigmask);
  sigdelset(&work_context.uc_sigmask, SIGSEGV);
  sigdelset(&work_context.uc_sigmask, SIGBUS);
  makecontext(&work_context, work, 0);
  // Not swapcontext, at which AddressSanitizer prints a warning.
  volatile bool has_worked = false;
  getcontext(&handler_context);
  if (has_worked) return;
  has_worked = true;
  setcontext(&work_context);
}

}  // namespace ranktrace::plugin
