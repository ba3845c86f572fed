// The monotonic clock for the hot path, at a third of its cost. Between two real readings, it
// counts the processor's ticks. It runs a little slow, so it is never ahead of the real one, and
// less than a microsecond behind. A signal handler may read it.
#pragma once

#include <cstdint>

namespace ranktrace::plugin {

class QuickClock {
 public:
  int64_t now() {
    const uint64_t passed = read_ticks() - ticks_;
    return passed < reach_ ? time_ + static_cast<int64_t>(passed * scale_ >> kScaleBits) : set();
  }

 private:
  static constexpr int kScaleBits = 24;

  // A counter that stands still leaves only real readings.
  static uint64_t read_ticks() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }

  int64_t set();

  uint64_t ticks_ = 0;  // At `time_`, the last real reading.
  int64_t time_ = 0;
  uint64_t reach_ = 0;        // For how many ticks that serves.
  uint64_t scale_ = 0;        // The length of a tick; 0 until it has been measured.
  uint64_t first_ticks_ = 0;  // Where the next measurement begins.
  int64_t first_time_ = 0;
};

extern constinit thread_local QuickClock quick_clock;

}  // namespace ranktrace::plugin
