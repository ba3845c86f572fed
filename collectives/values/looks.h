// What the checks share: looking at numbers wherever they are, and keeping a call.
#pragma once

#include <cstring>

#include "collectives/values/checks.h"
#include "common/scan.h"
#include "cuda/value_checks.h"
#include "plugin/stacks/guarded.h"

namespace ranktrace::collectives::values {

// `scan` serves the host's memory, and `purpose.take` gets the outcome: at once, or from a GPU
// later, on the monitor thread. A fault ends all checks, since that memory may be another device's.
template <typename Purpose>
void look_at(const Numbers& numbers, common::Scan (*scan)(const Numbers&), const cuda::Track* track,
             const Purpose& purpose) {
  if (track == nullptr) {
    common::Scan found;
    if (!plugin::survive([&] { found = scan(numbers); })) return turn_off();
    return purpose.take(found);
  }
  const auto take = [](const cuda::Check::Purpose& words, const common::Scan& found) {
    Purpose kept;
    std::memcpy(static_cast<void*>(&kept), words.data(), sizeof kept);
    kept.take(found);
  };
  cuda::Check check{numbers, scan != common::scan_sample, take};
  static_assert(sizeof purpose <= sizeof check.purpose);
  std::memcpy(check.purpose.data(), &purpose, sizeof purpose);
  cuda::launch_check(*track, check);
}

record::format::KeptCall keep_call(const record::format::Operation& operation);

// Fills in the steps in which the operation with that number falls.
void add_steps(record::format::KeptCall& call);

}  // namespace ranktrace::collectives::values
