// How a rank has spent its time, in a summary that outlasts the ring of operations.
#pragma once

#include <array>
#include <cstdint>

#include "record/interpreter_format.h"

namespace ranktrace::record::format {

// The totals of `Pace` when an operation ended. A moments entry is a table of these, in no order.
struct Moment {
  int64_t time;
  uint64_t position;
  int64_t waited;
  uint32_t collecting;  // In milliseconds, modulo 2^32, as is the next.
  uint32_t loading;
  uint32_t training_steps;
  uint32_t check;
};

// For how long the rank's main thread had been ready to run, with no core free for it.
struct CoreWait {
  int64_t time;  // 0 if there is no reading.
  int64_t total;
};

struct Pace {
  int64_t waited;      // In operations: by the rank's busiest thread, or by its GPU.
  int64_t collecting;  // In Python's garbage collector.
  int64_t loading;     // In a DataLoader's `__next__`.
  Ref moments;
  Ref collection_site;  // Of the latest long collection.
  Ref loader_site;      // Of the latest long wait for a batch.
  uint32_t reserved;
  std::array<CoreWait, 2> core_waits;  // The watcher's first reading, and its latest.
};

// An operation's `busy_time` until a thread waits for it.
inline constexpr uint32_t kNeverAwaited = UINT32_MAX;

}  // namespace ranktrace::record::format
