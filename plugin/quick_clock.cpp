#include "plugin/quick_clock.h"

#include <atomic>

#include "common/timing.h"

namespace ranktrace::plugin {
namespace {

// About a quarter of a millisecond. A counter that differs between two cores is wrong by no more.
constexpr uint64_t kReach = uint64_t{1} << 19;

// A reading that took longer was interrupted, and fits no count of ticks.
constexpr uint64_t kLongestReading = 2000;

// More than the rate at which NTP may slow the real clock down.
constexpr uint64_t kMarginDivisor = 700;

}  // namespace

constinit thread_local QuickClock quick_clock;

int64_t QuickClock::set() {
  reach_ = 0;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const uint64_t before = read_ticks();
  const int64_t time = common::now();
  const uint64_t ticks = read_ticks();
  if (ticks - before > kLongestReading || ticks == before) return time;
  if (const int64_t span = time - first_time_; span >= timing::kTickMeasurement) {
    const bool is_usable = first_time_ != 0 && span < timing::kMinute && ticks > first_ticks_;
    const uint64_t scale =
        is_usable ? (static_cast<uint64_t>(span) << kScaleBits) / (ticks - first_ticks_) : 0;
    // No processor ticks less often than this, unless its counter has jumped.
    scale_ = scale < uint64_t{2} << kScaleBits ? scale - scale / kMarginDivisor : 0;
    first_ticks_ = ticks;
    first_time_ = time;
  }
  ticks_ = ticks;
  time_ = time;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  reach_ = scale_ == 0 ? 0 : kReach;
  return time;
}

}  // namespace ranktrace::plugin
