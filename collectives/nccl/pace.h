// How the rank's GPU spends its time: waiting for peers, computing, or waiting for its host. The
// monitor thread samples that at each look, which costs the job's own threads nothing.
#pragma once

#include "cuda/completion.h"

namespace ranktrace::collectives::nccl {

// Both run on the monitor thread.
void note_end_on_gpu(uint64_t operation);
void observe_streams(std::span<const cuda::Front> fronts);

}  // namespace ranktrace::collectives::nccl
