// Makes one trace of a thread's Python and native frames.
#pragma once

#include <span>

#include "analysis/symbols/frame.h"
#include "analysis/symbols/symbolizer.h"

namespace ranktrace::analysis {

// Outermost first, with inlined calls as frames of their own and the plugin's frames left out.
Trace resolve_native(std::span<const NativeFrame> frames, Symbolizer& symbolizer);

// `python` gives the Python frames to show. `at_capture` are those that the thread had when
// `native` was captured; they say where native code called into the interpreter.
Trace merge(const Trace& native, std::span<const PythonFrame> python,
            std::span<const PythonFrame> at_capture);

// Python frames of one thread, followed by the native frames of another that worked for it.
Trace join_threads(std::span<const PythonFrame> python, Trace worker);

}  // namespace ranktrace::analysis
