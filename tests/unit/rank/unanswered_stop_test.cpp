#include <gtest/gtest.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "common/clock.h"
#include "common/process.h"

namespace ranktrace::common {
namespace {

void change_sigterm(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(how, &signals, nullptr);
}

// The answer while a thread of this name runs with SIGTERM blocked, as one in its handler does.
bool answer_beside_busy_thread(const char* name) {
  // A thread that has been joined may still be on its way out, with all signals blocked.
  EXPECT_TRUE(wait_until(30 * kSecond, [] { return !may_have_unanswered_stop(getpid()); }));
  std::atomic<bool> is_ready = false;
  const std::jthread thread([&](const std::stop_token& token) {
    pthread_setname_np(pthread_self(), name);
    change_sigterm(SIG_BLOCK);
    is_ready = true;
    while (!token.stop_requested()) std::this_thread::yield();
  });
  while (!is_ready) std::this_thread::yield();
  return may_have_unanswered_stop(getpid());
}

TEST(UnansweredStop, AnyThreadMayBeOnItsWayIntoTheHandler) {
  EXPECT_TRUE(answer_beside_busy_thread("worker"));
  EXPECT_FALSE(answer_beside_busy_thread(kMonitorThreadName));
}

TEST(UnansweredStop, ASleeperCountsOnlyOnceTheSignalWaits) {
  change_sigterm(SIG_BLOCK);
  const pid_t child = fork();
  if (child == 0) _exit(static_cast<int>(sleep(60)));
  change_sigterm(SIG_UNBLOCK);
  // It counts until all its threads sleep, and under QEMU it has two.
  EXPECT_TRUE(wait_until(30 * kSecond, [&] { return !may_have_unanswered_stop(child); }));
  kill(child, SIGTERM);
  EXPECT_TRUE(may_have_unanswered_stop(child));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace ranktrace::common
