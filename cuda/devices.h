// Which GPUs the rank uses. They are noted early, since the driver answers nothing after a fault.
#pragma once

#include "cuda/driver.h"
#include "plugin/session.h"

namespace ranktrace::cuda {

// Notes the GPU of the thread's context, and returns that context. Cheap unless it has changed.
Context note_current_device(plugin::Session& session);

// The index of the GPU that this thread was last seen on, or -1.
int last_device_of_thread();

}  // namespace ranktrace::cuda
