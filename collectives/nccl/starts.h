// Records whether a stream has got to an operation, from an event that comes just before it.
#pragma once

#include <cstdint>

#include "record/vocabulary.h"

namespace ranktrace::collectives::nccl {

// `marker` is the state of that event. An operation that has ended keeps what was known until then.
void note_start(uint64_t number, record::State marker);

// For an operation that NCCL has not launched after all.
void forget_start(uint64_t number);

}  // namespace ranktrace::collectives::nccl
