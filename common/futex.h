// Sleeping on a word of memory, which processes may share. A signal handler may call these.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>

#include <atomic>

#include "common/clock.h"
#include "common/files.h"

namespace ranktrace::common {

// A limit of 0 is none.
inline void sleep_while(uint32_t& word, uint32_t value, int64_t limit) {
  const KeepErrno keep;
  const timespec time{limit / kSecond, limit % kSecond};
  syscall(SYS_futex, &word, FUTEX_WAIT, value, limit == 0 ? nullptr : &time, nullptr, 0);
}

inline void wake_all(uint32_t& word) {
  const KeepErrno keep;
  syscall(SYS_futex, &word, FUTEX_WAKE, INT32_MAX, nullptr, nullptr, 0);
}

// Counts up, wakes the sleepers, and returns the new count.
inline uint32_t ring(uint32_t& bell) {
  const uint32_t count = std::atomic_ref<uint32_t>(bell).fetch_add(1) + 1;
  wake_all(bell);
  return count;
}

}  // namespace ranktrace::common
