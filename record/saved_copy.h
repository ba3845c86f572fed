// Lays a loaded record out as a saved one. A signal handler may do that.
#pragma once

#include "record/contents.h"
#include "record/raw_memory.h"

namespace ranktrace::record {

constexpr size_t count_blocks(size_t slots) {
  return (slots + format::kSlotsInBlock - 1) / format::kSlotsInBlock;
}

// It keeps the operations after the first `history_start`. The file is then at the start of the
// memory. False, with errno set and nothing changed, if there is no memory for it.
bool turn_into_saved_copy(Contents& contents, uint64_t history_start, Unwinder* unwinder);

}  // namespace ranktrace::record
