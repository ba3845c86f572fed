// Finding and running other programs.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ranktrace::cli {

// Looks in PATH, unless the name has a slash. Empty if there is no such program.
std::string find_program(const std::string& name);

// For execvp; valid while `words` is.
std::vector<char*> argument_vector(const std::vector<std::string>& words);

struct Output {
  bool succeeded = false;
  std::string text;
};

// Runs a helper without LD_PRELOAD and without input, and collects both of its outputs.
Output run_helper(const std::vector<std::string>& words);

// libranktrace.so, beside this command's folder. Throws if it is not there.
std::filesystem::path plugin_library();

// The library under a name that LD_PRELOAD can hold: that list is split at spaces and colons.
std::string preloadable_library();

}  // namespace ranktrace::cli
