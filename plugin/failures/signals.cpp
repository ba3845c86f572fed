#include "plugin/failures/signals.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "common/clock.h"
#include "common/files.h"
#include "common/timing.h"
#include "plugin/binding/lookup.h"
#include "plugin/failures/crash.h"
#include "plugin/failures/failure.h"
#include "plugin/failures/signal_stack.h"
#include "plugin/identity/process_facts.h"
#include "plugin/python/agent.h"
#include "plugin/session.h"
#include "plugin/stacks/guarded.h"
#include "plugin/stacks/loaded_modules.h"
#include "plugin/stacks/machine.h"
#include "plugin/stacks/snapshots.h"

namespace ranktrace::plugin {
namespace {

using Action = struct sigaction;
using record::shared;

struct Watched {
  int signal;
  bool is_fault;
  // The job's action. A handler may read one copy while another thread replaces the other.
  std::array<Action, 2> actions{};
  std::atomic<unsigned> changes = 0;

  [[nodiscard]] Action jobs_action() const { return actions[changes.load() % 2]; }
};

constinit std::array<Watched, 10> watched_signals{{{SIGSEGV, true},
                                                   {SIGBUS, true},
                                                   {SIGFPE, true},
                                                   {SIGILL, true},
                                                   {SIGABRT, true},
                                                   {SIGTRAP, true},
                                                   {SIGSYS, true},
                                                   {SIGTERM, false},
                                                   {SIGINT, false},
                                                   {SIGHUP, false}}};

constinit Real<int(int, const Action*, Action*)> real_sigaction("sigaction");
using SetHandler = Real<sighandler_t(int, sighandler_t)>;
constinit SetHandler real_signal("signal");
constinit SetHandler real_sysv_signal("__sysv_signal");
constinit SetHandler real_sigset("sigset");
std::atomic<bool> watching = false;
AddressRange address_sanitizer;
record::format::StopRequest stop_request;
uint64_t position_at_stop = 0;

thread_local const Fault* handled_fault = nullptr;
thread_local Fault previous_fault;
thread_local uint64_t previous_fault_address = 0;

void on_signal(int signal, siginfo_t* info, void* context);

Watched* find_watched(int signal) {
  for (Watched& watched : watched_signals) {
    if (watched.signal == signal) return &watched;
  }
  return nullptr;
}

bool is_ours(const Action& action) { return action.sa_sigaction == on_signal; }

int install(Watched& watched, const Action& jobs) {
  // Ignoring must be real, since children inherit it. So must the default in a container's first
  // process, where it means ignoring.
  const bool ignored = jobs.sa_handler == SIG_IGN ||
                       (jobs.sa_handler == SIG_DFL && !watched.is_fault && getpid() == 1);
  if (ignored || is_ours(jobs)) return real_sigaction(watched.signal, &jobs, nullptr);

  watched.actions[(watched.changes.load() + 1) % 2] = jobs;
  watched.changes.fetch_add(1);
  Action ours = jobs;
  if (jobs.sa_handler == SIG_DFL) {
    ours.sa_flags = SA_RESTART;
    sigfillset(&ours.sa_mask);
    sigdelset(&ours.sa_mask, SIGBUS);  // The record may have lost its file.
  }
  ours.sa_sigaction = on_signal;
  ours.sa_flags = static_cast<int>((ours.sa_flags & ~SA_RESETHAND) | SA_SIGINFO |
                                   (watched.is_fault ? SA_ONSTACK : 0));
  return real_sigaction(watched.signal, &ours, nullptr);
}

void call_jobs_handler(Watched& watched, const Action& jobs, siginfo_t* info, void* context) {
  if ((jobs.sa_flags & SA_RESETHAND) != 0) install(watched, Action{});
  if ((jobs.sa_flags & SA_SIGINFO) != 0) {
    jobs.sa_sigaction(watched.signal, info, context);
  } else {
    jobs.sa_handler(watched.signal);
  }
}

// The signal arrives again, with its own details, when the handler returns.
void take_default_action(int signal, siginfo_t* info) {
  const Action by_default{};
  real_sigaction(signal, &by_default, nullptr);
  if (syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, info) != 0) raise(signal);
}

void mark_end_by(int signal) {
  Session* session = is_own_process() ? current_or_presumed_session() : nullptr;
  if (session == nullptr) return;
  record::format::End& end = session->header().end;
  if (end.how == record::Ending::exec) return;
  end.time = common::now();
  end.code = signal;
  shared(end.how).store(record::Ending::signal);
}

// The kernel has a handler run on the second stack if there is one, and with its signal blocked.
bool may_be_in_handler(const Fault& fault) {
  stack_t second{};
  if (change_signal_stack(nullptr, &second) == 0 && (second.ss_flags & SS_ONSTACK) != 0)
    return true;
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  return !fault.is_on_second_stack && sigismember(&blocked, fault.signal) == 1;
}

// A handler that leaves by longjmp never clears the mark, so the mark counts only further down the
// same stack.
const Fault* enclosing_fault() {
  const auto outer = reinterpret_cast<uintptr_t>(handled_fault);
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const bool encloses = outer > here && outer - here < kSignalStackSize / 2;
  return encloses && handled_fault->self == handled_fault && may_be_in_handler(*handled_fault)
             ? handled_fault
             : nullptr;
}

// After a handler returns, abort ends the process without passing our hooks.
bool was_raised_by_abort(const ucontext_t& context) {
  constexpr size_t kWordsToAbort = 64;
  constexpr size_t kAbortSize = 512;
  const auto start = reinterpret_cast<uintptr_t>(&abort);
  const auto* words = reinterpret_cast<const uintptr_t*>(machine_state_of(context).stack_address);
  return std::any_of(words, words + kWordsToAbort,
                     [&](uintptr_t word) { return word - start < kAbortSize; });
}

// The kernel reads the set before it looks at the first argument.
bool is_readable(uint64_t address) {
  const common::KeepErrno keep;
  return syscall(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(uint64_t)) == 0 ||
         errno != EFAULT;
}

// After an overflow, the kernel ends a process whose handler has no other stack to run on.
bool has_no_stack_for(const Action& jobs, const Fault& fault) {
  constexpr uint64_t kSmallestFrame = 1024;
  const bool has_second_stack =
      (jobs.sa_flags & SA_ONSTACK) != 0 && !is_own_signal_stack(fault.context->uc_stack);
  return fault.signal == SIGSEGV && !has_second_stack &&
         !is_readable(machine_state_of(*fault.context).stack_address - kSmallestFrame);
}

void on_fault(Watched& watched, siginfo_t* info, ucontext_t* context) {
  if (watched.signal == SIGBUS && info->si_code > 0 && outlive_record_at(info->si_addr)) return;
  if (info->si_code > 0) recover_from_own_fault(*context);
  Fault fault{&fault,
              watched.signal,
              info->si_code,
              info->si_code <= 0 ? info->si_pid : 0,
              info->si_code > 0 ? reinterpret_cast<uintptr_t>(info->si_addr) : 0,
              context,
              context->uc_stack.ss_size != 0};
  const bool raised_by_job = fault.sender == getpid();
  const uint64_t address = machine_state_of(*context).program_counter;
  // Handlers often raise the signal again, which loses its details.
  if (raised_by_job && previous_fault.signal == fault.signal && previous_fault_address == address) {
    fault.code = previous_fault.code;
    fault.sender = previous_fault.sender;
    fault.address = previous_fault.address;
  }
  const Fault* enclosing = handled_fault == &fault ? nullptr : enclosing_fault();
  const Fault& first = enclosing != nullptr ? *enclosing : fault;

  const Action jobs = watched.jobs_action();
  if (jobs.sa_handler == SIG_DFL || has_no_stack_for(jobs, fault)) {
    report_crash(first);
    mark_end_by(watched.signal);
    return take_default_action(watched.signal, info);
  }
  // Its handler ends the process without passing our hooks.
  if (address_sanitizer.contains(reinterpret_cast<void*>(jobs.sa_handler))) report_crash(first);
  previous_fault = fault;
  previous_fault_address = address;
  handled_fault = &first;
  call_jobs_handler(watched, jobs, info, context);
  handled_fault = enclosing;
  if (watched.signal == SIGABRT && raised_by_job && was_raised_by_abort(*context)) {
    report_crash(first);
    mark_end_by(SIGABRT);
  }
}

bool is_leaving(Session& session) {
  const record::format::End& end = session.header().end;
  return session.failed || end.time != 0 || end.shutdown_time != 0;
}

void note_stop_request(const siginfo_t& info) {
  // A launcher repeats a request that the rank may have had from elsewhere; the first one counts.
  // That is unless the rank has gone on with its work since, and has not yet begun to leave.
  if (!is_own_process()) return;
  Session* session = current_or_presumed_session();
  const int64_t now = common::now();
  const uint64_t position = session == nullptr ? 0 : session->writer.position();
  const bool is_repeated = now - stop_request.time < timing::kSameStopRequest &&
                           position - position_at_stop <= record::format::kOperationsAfterStop;
  if (stop_request.time != 0 && (is_repeated || (session != nullptr && is_leaving(*session))))
    return;
  position_at_stop = position;
  stop_request = {now, info.si_signo, info.si_code <= 0 ? info.si_pid : 0};
  if (session != nullptr) session->header().stop = stop_request;
}

void on_stop_request(Watched& watched, siginfo_t* info, void* context) {
  note_stop_request(*info);
  snapshot_at_stop(*static_cast<const ucontext_t*>(context));
  const Action jobs = watched.jobs_action();
  if (jobs.sa_handler != SIG_DFL) return call_jobs_handler(watched, jobs, info, context);

  // A handler installed behind our back may be calling what it took for the previous handler.
  Action installed{};
  if (real_sigaction(watched.signal, nullptr, &installed) == 0 && !is_ours(installed)) return;
  wait_for_failing_thread();
  mark_end_by(watched.signal);
  take_default_action(watched.signal, info);
}

void on_signal(int signal, siginfo_t* info, void* context) {
  Watched* watched = find_watched(signal);
  if (watched == nullptr || info == nullptr || context == nullptr) return;
  if (watched->is_fault) {
    on_fault(*watched, info, static_cast<ucontext_t*>(context));
  } else {
    on_stop_request(*watched, info, context);
  }
}

Watched* watched_here(int signal) {
  return watching.load() && is_own_process() ? find_watched(signal) : nullptr;
}

int change_action(Watched& watched, const Action* action, Action* previous) {
  Action before{};
  if (real_sigaction(watched.signal, nullptr, &before) != 0) return -1;
  if (is_ours(before)) {
    // libc adds this flag to every action that it installs.
    constexpr int kRestorer = 0x04000000;
    const int installed = before.sa_flags;
    before = watched.jobs_action();
    // siginterrupt changes the other one without passing our hooks.
    const int from_kernel = kRestorer | (before.sa_handler == SIG_DFL ? 0 : SA_RESTART);
    before.sa_flags = (before.sa_flags & ~from_kernel) | (installed & from_kernel);
  }
  if (action != nullptr && install(watched, *action) != 0) return -1;
  if (previous != nullptr) *previous = before;
  return 0;
}

// Each of libc's ways has its own flags, so libc installs the action and ours then replaces it.
sighandler_t change_handler(SetHandler& real, int signal, sighandler_t handler) {
  Watched* watched = watched_here(signal);
  if (watched == nullptr) return real(signal, handler);
  const Action jobs = watched->jobs_action();
  Action before{};
  before.sa_handler = real(signal, handler);
  const common::KeepErrno keep;
  Action installed{};
  if (real_sigaction(signal, nullptr, &installed) == 0 && !is_ours(installed))
    install(*watched, installed);
  return (is_ours(before) ? jobs : before).sa_handler;
}

}  // namespace

void prepare_signal_hooks() {
  real_sigaction.get();
  for (SetHandler* real : {&real_signal, &real_sysv_signal, &real_sigset}) real->get();
}

void watch_signals() {
  if (!process_facts().enabled) return;
  add_signal_stack();
  if (watching.exchange(true)) return;
  const common::KeepErrno keep;
  if (const auto runtime = module_at(global_symbol("__asan_init"));
      runtime && !runtime->name.empty())
    address_sanitizer = runtime->range();
  for (Watched& watched : watched_signals) {
    Action jobs{};
    if (real_sigaction(watched.signal, nullptr, &jobs) == 0) install(watched, jobs);
  }
}

bool is_watching_signals() { return watching.load(); }

record::format::StopRequest last_stop_request() { return stop_request; }

void report_fault_being_handled() {
  if (const Fault* fault = enclosing_fault()) report_crash(*fault);
}

RANKTRACE_HOOK int hook_sigaction(int signal, const Action*, Action*) asm("sigaction");

int hook_sigaction(int signal, const Action* action, Action* previous) {
  // CPython ignores SIGPIPE as it starts, just before it runs its first bytecode.
  if (signal == SIGPIPE && action != nullptr) python::on_interpreter_start();
  Watched* watched = watched_here(signal);
  return watched == nullptr ? real_sigaction(signal, action, previous)
                            : change_action(*watched, action, previous);
}

#define RANKTRACE_HANDLER_HOOK(name, symbol, real)                                \
  RANKTRACE_HOOK sighandler_t name(int signal, sighandler_t handler) asm(symbol); \
  sighandler_t name(int signal, sighandler_t handler) {                           \
    return change_handler(real, signal, handler);                                 \
  }

RANKTRACE_HANDLER_HOOK(hook_signal, "signal", real_signal)
RANKTRACE_HANDLER_HOOK(hook_bsd_signal, "bsd_signal", real_signal)
RANKTRACE_HANDLER_HOOK(hook_ssignal, "ssignal", real_signal)
RANKTRACE_HANDLER_HOOK(hook_sysv_signal, "sysv_signal", real_sysv_signal)
RANKTRACE_HANDLER_HOOK(hook_iso_signal, "__sysv_signal", real_sysv_signal)
RANKTRACE_HANDLER_HOOK(hook_sigset, "sigset", real_sigset)

}  // namespace ranktrace::plugin
