// Time in nanoseconds. A signal handler may call everything here.
#pragma once

#include <cstdint>
#include <ctime>

namespace ranktrace::common {

constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kSecond = 1'000 * kMillisecond;

constexpr int64_t nanoseconds(const timespec& time) { return time.tv_sec * kSecond + time.tv_nsec; }

inline int64_t read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return nanoseconds(time);
}

// Comparable between the processes of one host, and only those.
inline int64_t now() { return read_clock(CLOCK_MONOTONIC); }

// The same to a few milliseconds, at a fraction of the cost.
inline int64_t roughly_now() { return read_clock(CLOCK_MONOTONIC_COARSE); }

inline int64_t wall_time() { return read_clock(CLOCK_REALTIME); }

// Polls until `done` holds; false if `limit` passes first.
template <typename Condition>
bool wait_until(int64_t limit, Condition done) {
  const int64_t deadline = now() + limit;
  while (!done()) {
    if (now() >= deadline) return false;
    const timespec pause{0, kMillisecond};
    nanosleep(&pause, nullptr);
  }
  return true;
}

}  // namespace ranktrace::common
