// The kernel tells only the program counter and the stack pointer of a blocked thread. Code that
// keeps a frame pointer, as all of Ubuntu's does since 24.04, cannot be unwound without that too.
#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <optional>

namespace ranktrace::analysis {

// For x86-64: how far the frame pointer is above the stack pointer, going by the prologue of the
// function at `address`. Nothing if that function's frame does not hang on its frame pointer.
std::optional<uint64_t> distance_to_frame_pointer(Dwfl* dwfl, uint64_t address);

}  // namespace ranktrace::analysis
