// Follows work on a stream to its end, with a pooled event that the monitor thread polls.
#pragma once

#include <span>

#include "cuda/abi.h"
#include "record/vocabulary.h"

namespace ranktrace::cuda {

// Gets an operation's number and its new state, on any thread.
using Advance = void (*)(uint64_t operation, record::State state);

// For operations that are on the stream by now. Each becomes completed, failed, captured or
// untracked, at once or later. A caller that has just ruled out a capture saves a driver call.
void follow(Stream stream, std::span<const uint64_t> operations, Advance advance,
            bool may_be_captured = true);

// Whether work given to the stream goes into a graph.
bool is_capturing(Stream stream);

// Brings all states up to date, unless the driver takes long.
void settle();

// Settles, gives up on the rest and destroys all events. Call it before their context may go.
void release_events();

}  // namespace ranktrace::cuda
