// Runs something that may hang, or leave processes behind.
#pragma once

#include <csignal>
#include <cstdint>
#include <functional>

namespace ranktrace::cli::doctor {

// While it lives, a signal that would end this process waits, so that cleaning up comes first.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

  [[nodiscard]] bool is_one_waiting() const;

 private:
  sigset_t held_{};
  sigset_t before_{};
};

enum class Outcome { succeeded, failed, timed_out };

// Calls `body` in a child, which exits with its result, and waits for all that the child starts,
// detached or not. They are killed once `limit` has passed, or this process is to end.
Outcome supervise(const std::function<int()>& body, int64_t limit, const HeldSignals& signals);

}  // namespace ranktrace::cli::doctor
