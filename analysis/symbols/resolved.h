// What a job's binaries and source files had to say, for a reader who has none of them.
#pragma once

#include <map>

#include "analysis/symbols/binary.h"
#include "analysis/symbols/source.h"

namespace ranktrace::analysis {

struct UnwoundFrame {
  uint64_t address = 0;  // In memory.
  bool is_return_address = true;
};

struct Resolved {
  std::map<std::pair<std::string, uint64_t>, std::vector<Symbol>> symbols;  // By module, address.
  std::map<std::string, std::string> refusals;                              // By module.
  std::map<uint64_t, std::vector<UnwoundFrame>> unwound;  // By the hash of a raw machine state.
  std::map<std::string, Excerpt> excerpts;                // By `excerpt_key`.

  [[nodiscard]] std::string to_bytes() const;

  // Throws record::ReadError.
  void add_bytes(std::string_view bytes);
};

}  // namespace ranktrace::analysis
