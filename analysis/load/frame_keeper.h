// Puts frames in the place of the raw memory in a record that is being saved or published.
#pragma once

#include "record/raw_memory.h"

namespace ranktrace::analysis {

// The calling thread's. It remembers its latest stacks, since a record is saved again and again.
record::Unwinder* frame_keeper();

}  // namespace ranktrace::analysis
