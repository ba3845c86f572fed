// Whether a rank's other threads could make the call that would end a wait. The monitor thread
// asks, within `survive`.
#pragma once

#include <sys/types.h>

namespace ranktrace::plugin {

// True if each other Python thread waits for a lock with no time limit, or is a library's helper
// that runs none of the job's code.
bool are_other_python_threads_idle(const void* python_thread);

// Call before and after MPI starts. The threads that it makes in between call nothing of the job's.
void note_threads_of_job();
void note_threads_of_runtime();

// True if each other thread of the job waits for a lock with no time limit.
bool do_other_threads_sleep(pid_t thread);

}  // namespace ranktrace::plugin
