// The settings that the hooks look at on every call, read once at start-up.
#pragma once

namespace ranktrace::cuda {

struct Modes {
  bool runtime = false;
  bool events = false;
  bool graph_marks = false;
  bool cupti = false;
  bool has_foreign_injection = false;  // Another tool has asked the driver to load it.
};

const Modes& modes();

}  // namespace ranktrace::cuda
