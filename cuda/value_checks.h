// Checks numbers in a GPU's memory, with a small kernel on the stream that is about to use them.
// Nothing waits for it: the monitor thread picks up what it has found.
// A copy to the host would not do, as it waits for any large copy that the job has under way.
#pragma once

#include <array>

#include "common/numbers.h"
#include "cuda/completion.h"

namespace ranktrace::cuda {

struct Check {
  using Purpose = std::array<uint64_t, 12>;  // The caller's own.

  common::Numbers numbers;
  bool is_whole = false;  // Else 1,024 evenly spaced words are looked at.
  void (*take)(const Purpose& purpose,
               const common::Scan& scan) = nullptr;  // On the monitor thread.
  Purpose purpose{};
};

// Loads the kernel into the thread's context, once. That waits for all kernels of the context, so
// it must come before the first one that may wait for another rank.
void prepare_checks();

// Does nothing in a capture, in a context that was not prepared, or if too many are under way.
void launch_check(const Track& track, const Check& check);

// For the monitor thread. True if some are still under way.
bool collect_checks();

}  // namespace ranktrace::cuda
