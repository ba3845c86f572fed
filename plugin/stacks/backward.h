// On a GPU, autograd runs a backward pass on threads of its own, which have none of the user's
// frames. Their call sites continue with those of the call that began the pass.
#pragma once

#include "plugin/stacks/call_site.h"

namespace ranktrace::plugin {

// The calling thread begins a backward pass.
void note_backward_call(Session& session, Caller caller);

// The site of the latest such call if this is one of autograd's threads, and else 0.
Ref backward_site_of_thread();

// Counts a training step. Optimizers that wrap or follow each other share one backward pass.
void note_optimizer_step();

struct Training {
  uint32_t backward_passes;
  bool has_new_gradients;  // No optimizer has stepped since the last pass.
};

Training training_so_far();

}  // namespace ranktrace::plugin
