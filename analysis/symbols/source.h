// The source lines of a frame, if they are still those that ran.
#pragma once

#include "analysis/symbols/frame.h"

namespace ranktrace::analysis {

Excerpt excerpt_of(const Frame& frame);

// Equal for the same lines of the same version of a file.
std::string excerpt_key(const Frame& frame);

// Splits a file as Python reads it: any line ending, a byte order mark, a declared encoding.
// Keeps the lines from `first` to `last`, counted from 1, as far as there are any.
std::vector<std::string> decode_lines(std::string text, size_t first, size_t last);

}  // namespace ranktrace::analysis
