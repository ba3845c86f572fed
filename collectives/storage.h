// Classes one side of an operation from what its runtime says, without touching the memory.
#pragma once

#include <cstdint>

#include "record/vocabulary.h"

namespace ranktrace::collectives {

// Adding a buffer's class to that of a list keeps the one that matters most.
constexpr record::Storage combine(record::Storage list, record::Storage item) {
  using record::Storage;
  const auto weight = [](Storage storage) {
    switch (storage) {
      case Storage::unused: return 0;
      case Storage::empty: return 1;
      case Storage::present: return 3;
      case Storage::missing: return 4;
      default: return 2;
    }
  };
  return weight(item) > weight(list) ? item : list;
}

// For a side that is significant on this rank.
constexpr record::Storage classify(int64_t bytes_needed, bool has_memory) {
  if (bytes_needed == 0) return record::Storage::empty;
  return has_memory ? record::Storage::present : record::Storage::missing;
}

}  // namespace ranktrace::collectives
