// Compiles the torch adapter for a Python's torch, once, into the cache.
#pragma once

#include <string>
#include <vector>

namespace ranktrace::cli {

// The Python that a launcher's command will use, as far as its words and PATH show. Empty if the
// command gives no sign of Python.
std::string python_of_command(const std::vector<std::string>& command);

// The one that the user named, which has to exist; else that of torchrun, or any on PATH, or none.
std::string choose_python(const std::string& named);

// Empty if the adapter is ready or that Python has no torch; else why the fallback will be used.
// A failed build is remembered, and only tried again with `retry`.
std::string ensure_torch_adapter(const std::string& python, bool retry);

}  // namespace ranktrace::cli
