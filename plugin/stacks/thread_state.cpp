#include "plugin/stacks/thread_state.h"

#include <sys/syscall.h>

#include <atomic>
#include <csignal>

#include "common/clock.h"
#include "common/files.h"
#include "common/process.h"
#include "common/text.h"
#include "common/timing.h"
#include "plugin/stacks/machine.h"

namespace ranktrace::plugin {
namespace {

// It is ignored by default, so one that arrives late does no harm.
constexpr int kStopSignal = SIGURG;

std::atomic<const ucontext_t*> held_context = nullptr;

std::string_view read_task_file(pid_t thread, const char* name, std::span<char> buffer) {
  return common::read_start(common::Text<64>::of("/proc/self/task/", thread, '/', name).c_str(),
                            buffer);
}

std::optional<uint64_t> count_sleeps(pid_t thread) {
  constexpr std::string_view kField = "\nvoluntary_ctxt_switches:\t";
  std::array<char, 8192> buffer{};
  std::string_view status = read_task_file(thread, "status", buffer);
  if (!common::contains(status, kField)) return std::nullopt;
  status = common::slice(status, status.find(kField) + kField.size());
  return common::parse_unsigned(common::take_field(status, '\n'));
}

bool never_sleeps(pid_t thread) {
  const auto before = count_sleeps(thread);
  return before && !common::wait_until(timing::kBusyThreadProof, [&] {
           return count_sleeps(thread) != before || state_of_blocked(thread);
         });
}

void hold(int /*signal*/, siginfo_t* /*info*/, void* context) {
  const common::KeepErrno keep;
  held_context.store(static_cast<const ucontext_t*>(context));
  common::wait_until(timing::kThreadHold, [] { return held_context.load() == nullptr; });
  held_context.store(nullptr);
}

}  // namespace

std::optional<record::format::MachineState> state_of_blocked(pid_t thread) {
  std::array<char, 256> buffer{};
  const auto place = common::parse_blocked_place(read_task_file(thread, "syscall", buffer));
  if (!place) return std::nullopt;
  return machine_state_at(place->program_counter, place->stack_pointer);
}

StoppedThread::StoppedThread(pid_t thread) {
  struct sigaction action {};
  if (!never_sleeps(thread) || sigaction(kStopSignal, nullptr, &action) != 0 ||
      action.sa_handler != SIG_DFL) {
    return;
  }
  action.sa_sigaction = hold;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  has_handler_ = sigaction(kStopSignal, &action, nullptr) == 0;
  if (!has_handler_ || syscall(SYS_tgkill, getpid(), thread, kStopSignal) != 0) return;
  common::wait_until(timing::kThreadStop,
                     [&] { return (context_ = held_context.load()) != nullptr; });
}

StoppedThread::~StoppedThread() {
  if (!has_handler_) return;
  struct sigaction action {};
  if (sigaction(kStopSignal, nullptr, &action) == 0 && action.sa_sigaction == hold) {
    action = {};
    sigaction(kStopSignal, &action, nullptr);
  }
  held_context.store(nullptr);
}

}  // namespace ranktrace::plugin
