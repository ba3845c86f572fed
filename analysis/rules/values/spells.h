// What a rank's own record says about a spell of inputs that were not finite.
#pragma once

#include "analysis/model/record.h"

namespace ranktrace::analysis {

// It has not ended, and its source is still in use.
bool is_current(const Record& rank, const Spell& spell);

// It is current, or ended within the rank's latest step and its last few reductions.
bool is_recent(const Record& rank, const Spell& spell);

// A loss scaler may yet get over it, by skipping steps and lowering its scale.
bool may_be_overflow(const Record& rank, const Spell& spell);

}  // namespace ranktrace::analysis
