// A live record holds registers and copies of stacks, which may hold anything of the job's. They
// never get into a saved record, which has their frames in the same place. A signal handler may use
// this.
#pragma once

#include <span>
#include <string_view>

#include "record/format.h"

namespace ranktrace::record {

// Wipes the registers and the stack from the payload of a machine state, and then takes its frames.
class FramesInPlace {
 public:
  explicit FramesInPlace(std::span<char> machine_state);

  // Innermost first. An address outside all modules may be any word of the stack, so pass 0 for it.
  void add(uint64_t address, bool is_return_address);

 private:
  std::span<char> room_;
};

// Unwinding reads binaries, which a rank does not.
class Unwinder {
 public:
  // `machine_state` is the payload of that entry. It may be left as it is.
  virtual void replace_by_frames(std::string_view arena, format::Ref entry,
                                 std::span<char> machine_state) = 0;

 protected:
  ~Unwinder() = default;
};

// Without an unwinder, each machine state keeps only its innermost frame.
void remove_raw_memory(std::span<char> arena, Unwinder* unwinder);

}  // namespace ranktrace::record
