#include "cli/doctor/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstring>
#include <stdexcept>

#include "common/clock.h"
#include "common/files.h"
#include "common/process.h"
#include "common/timing.h"

namespace ranktrace::cli::doctor {
namespace {

constexpr std::array kEndingSignals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

void kill_children() {
  common::for_each_name("/proc", [](std::string_view name) {
    const auto pid = static_cast<pid_t>(common::parse_unsigned(name).value_or(0));
    const auto status = pid > 0 ? common::process_status(pid) : std::nullopt;
    if (status && status->parent == getpid()) kill(pid, SIGKILL);
  });
}

[[noreturn]] void become_child(const std::function<int()>& body) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  try {
    _exit(body());
  } catch (...) {
    _exit(1);
  }
}

// In a process of its own, which adopts orphans: its children are then exactly the body's, whereas
// the command may have inherited some from a shell.
Outcome watch_over(const std::function<int()>& body, int64_t limit) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, SIGTERM);
  sigprocmask(SIG_BLOCK, &awaited, nullptr);
  // Away from the terminal, whose signals a launcher would take its time over.
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t child = fork();
  if (child < 0) return Outcome::failed;
  if (child == 0) become_child(body);

  Outcome outcome = Outcome::timed_out;
  int64_t deadline = common::now() + limit;
  int status = 0;
  for (pid_t ended = 0; ended >= 0 && common::now() < deadline;) {
    ended = waitpid(-1, &status, WNOHANG);
    if (ended == child) {
      outcome = status == 0 ? Outcome::succeeded : Outcome::failed;
      deadline = common::now() + timing::kDoctorOrphans;
    }
    const timespec pause = timing::as_timespec(timing::kDoctorDeadlineTick);
    if (ended == 0 && sigtimedwait(&awaited, nullptr, &pause) == SIGTERM) break;
  }
  // Each death hands over more orphans. One that hangs in a driver never dies.
  common::wait_until(timing::kDoctorOrphans, [] {
    pid_t ended = 0;
    while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    if (ended == 0) kill_children();
    return ended < 0;
  });
  return outcome;
}

}  // namespace

HeldSignals::HeldSignals() {
  sigemptyset(&held_);
  sigprocmask(SIG_BLOCK, nullptr, &before_);
  for (const int number : kEndingSignals) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN && sigismember(&before_, number) == 0)
      sigaddset(&held_, number);
  }
  sigprocmask(SIG_BLOCK, &held_, nullptr);
}

HeldSignals::~HeldSignals() { sigprocmask(SIG_SETMASK, &before_, nullptr); }

bool HeldSignals::is_one_waiting() const {
  sigset_t waiting;
  sigpending(&waiting);
  return std::any_of(kEndingSignals.begin(), kEndingSignals.end(), [&](int number) {
    return sigismember(&held_, number) == 1 && sigismember(&waiting, number) == 1;
  });
}

Outcome supervise(const std::function<int()>& body, int64_t limit, const HeldSignals& signals) {
  signal(SIGCHLD, SIG_DFL);
  const pid_t supervisor = fork();
  if (supervisor < 0)
    throw std::runtime_error(std::string("cannot start a process: ") + std::strerror(errno));
  if (supervisor == 0) _exit(static_cast<int>(watch_over(body, limit)));

  int status = 0;
  while (waitpid(supervisor, &status, WNOHANG) == 0) {
    if (signals.is_one_waiting()) kill(supervisor, SIGTERM);
    const timespec pause = timing::as_timespec(timing::kDoctorTick);
    nanosleep(&pause, nullptr);
  }
  if (signals.is_one_waiting()) throw std::runtime_error("interrupted");
  return WIFEXITED(status) ? static_cast<Outcome>(WEXITSTATUS(status)) : Outcome::failed;
}

}  // namespace ranktrace::cli::doctor
