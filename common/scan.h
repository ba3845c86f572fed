// Looks at numbers in the host's memory.
#pragma once

#include "common/numbers.h"

namespace ranktrace::common {

// A sample is all of a buffer up to this size. Of a larger one it is 16 evenly spaced places of 16
// bytes, since each may be a miss of the cache.
inline constexpr uint64_t kWhollySampledBytes = 2048;

// Neither gives a digest.
Scan scan_sample(const Numbers& numbers);
Scan scan_whole(const Numbers& numbers);

// Says whether there is a NaN, but not where.
Scan digest_of(const Numbers& numbers);

}  // namespace ranktrace::common
