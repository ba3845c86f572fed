// The opt-in marks inside CUDA graphs. Events around a replay cannot say how far it has got, so the
// graph itself writes a word of the host's memory before and after each NCCL call.
#pragma once

#include "cuda/completion.h"

namespace ranktrace::collectives::nccl {

inline constexpr size_t kMaxMarkedCalls = 512;

enum class Mark : uint32_t { none, started, ended };

// Before anything is captured. Does nothing unless marks are on.
void prepare_marks(uint32_t capture);

// Adds the writes for these operations to the track's capture.
void add_marks(const cuda::Track& track, std::span<const uint64_t> operations, Mark mark);

// Before a replay of a graph that holds so many NCCL calls. False unless all have their marks.
bool clear_marks(uint32_t capture, size_t calls, cuda::Stream stream);

// Follows the event before a marked replay, which starts none of its operations.
void note_marked_launch(uint64_t number, record::State marker);

// On the monitor thread: brings a marked replay's operations up to date, and returns where its
// stream really is. Any other front stays as it is.
cuda::Front read_marks(const cuda::Front& front);

}  // namespace ranktrace::collectives::nccl
