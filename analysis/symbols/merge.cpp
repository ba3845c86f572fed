#include "analysis/symbols/merge.h"

#include <algorithm>

#include "analysis/symbols/names.h"
#include "analysis/symbols/origin.h"
#include "common/text.h"

namespace ranktrace::analysis {
namespace {

Frame frame_of(const PythonFrame& raw) {
  return {.language = Language::python,
          .origin = (raw.flags & format::kGenerated) != 0 ? Origin::generated : Origin::library,
          .function = raw.function,
          .full_function = raw.function,
          .context_manager = raw.context_manager,
          .file = raw.source.path,
          .line = raw.line,
          .end_line = raw.end_line,
          .column = raw.column,
          .end_column = raw.end_column,
          .stamp = raw.source.stamp,
          .changed_since_start = raw.source.changed_since_start,
          .inline_depth = raw.inline_depth,
          .is_approximate = (raw.flags & format::kApproximate) != 0};
}

// The native frames between calls of the interpreter's loop, innermost run first.
std::vector<Trace> split_at_interpreter(const Trace& native) {
  std::vector<Trace> runs(1);
  for (auto frame = native.rbegin(); frame != native.rend(); ++frame) {
    if (is_interpreter_loop(*frame)) {
      runs.emplace_back();
    } else {
      runs.back().push_back(*frame);
    }
  }
  return runs;
}

}  // namespace

Trace resolve_native(std::span<const NativeFrame> frames, Symbolizer& symbolizer) {
  std::vector<NativeFrame> foreign;
  std::copy_if(frames.begin(), frames.end(), std::back_inserter(foreign), [](const auto& frame) {
    return !frame.module || !common::base_name(frame.module->path).starts_with("libranktrace");
  });
  const auto symbols = symbolizer.resolve(foreign);
  Trace trace;
  for (size_t index = 0; index < foreign.size(); ++index) {
    const auto& module = foreign[index].module;
    for (const Symbol& symbol : symbols[index]) {
      trace.push_back({.language = Language::native,
                       .function = shorten(symbol.function),
                       .full_function = symbol.function,
                       .file = symbol.file,
                       .line = symbol.line,
                       .end_line = symbol.line,
                       .stamp = module ? module->stamp : format::FileStamp{},
                       .module = module ? module->path : "",
                       .address = foreign[index].address,
                       .is_inlined = symbol.is_inlined});
    }
  }
  std::reverse(trace.begin(), trace.end());
  return trace;
}

Trace merge(const Trace& native, std::span<const PythonFrame> python,
            std::span<const PythonFrame> at_capture) {
  if (python.empty()) return native;
  const std::vector<Trace> runs = split_at_interpreter(native);

  // Built from the inside out, for as long as the two lists of Python frames agree.
  Trace trace = runs.front();
  size_t next_run = 1;
  size_t captured = 0;
  for (const PythonFrame& frame : python) {
    trace.push_back(frame_of(frame));
    if (frame.inline_depth > 0) continue;
    const bool agrees =
        captured < at_capture.size() && at_capture[captured].function == frame.function;
    if (!agrees) next_run = runs.size();
    if (next_run < runs.size() && (at_capture[captured].flags & format::kEntersInterpreter) != 0) {
      trace.insert(trace.end(), runs[next_run].begin(), runs[next_run].end());
      ++next_run;
    }
    ++captured;
  }
  std::reverse(trace.begin(), trace.end());
  return trace;
}

Trace join_threads(std::span<const PythonFrame> python, Trace worker) {
  Trace trace = merge({}, python, {});
  if (!worker.empty()) worker.front().starts_other_thread = true;
  trace.insert(trace.end(), worker.begin(), worker.end());
  return trace;
}

}  // namespace ranktrace::analysis
