// Sees where SystemExit is raised. Python has no hook for it, and drops its traceback before exit.
#pragma once

namespace ranktrace::plugin::python {

// Needs the GIL. The objects that the job sees, `sys.exit` and `SystemExit`, stay the same.
void watch_exit_sites();

}  // namespace ranktrace::plugin::python
