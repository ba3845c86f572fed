// An abort ends a communicator's kernels, and the events behind them then say that all went well.
// So what was unfinished, and why the job gave it up, is recorded before.
#pragma once

#include "collectives/operation.h"

namespace ranktrace::collectives::nccl {

// The job is about to abort that communicator's work. `group` may be null.
void give_up_work(const Group* group);

// torch says that an operation has timed out or failed. It need not abort anything.
void note_torch_gives_up();

// Whether the streams may still be running on past work that was given up.
bool is_in_aftermath_of_abort();

}  // namespace ranktrace::collectives::nccl
