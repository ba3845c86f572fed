#include "plugin/quick_clock.h"

#include <gtest/gtest.h>

#include <utility>

#include "common/timing.h"

namespace ranktrace::plugin {
namespace {

TEST(QuickClock, ItLiesBetweenTheRealReadingsAroundIt) {
  constexpr int64_t kLag = 2000;
  QuickClock clock;
  int64_t last = 0;
  for (const int64_t end = common::now() + 5 * timing::kTickMeasurement; common::now() < end;) {
    const int64_t before = common::now();
    const int64_t quick = clock.now();
    ASSERT_LE(quick, common::now());
    ASSERT_GE(quick, before - kLag);
    ASSERT_GE(quick, std::exchange(last, quick));
  }
}

}  // namespace
}  // namespace ranktrace::plugin
