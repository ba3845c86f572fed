// What `ranktrace doctor` looks at. A check prints nothing, and throws if it cannot be made.
#pragma once

#include <string>
#include <vector>

#include "cli/commands/commands.h"

namespace ranktrace::cli::doctor {

enum class Health {
  ok,
  absent,   // There is nothing of the kind to trace, or to try.
  warning,  // Reports will show less, or a setting has no effect.
  problem,  // Tracing will not work, or could not be shown to.
};

struct Check {
  Health health = Health::ok;
  std::string topic;
  std::string text;
  std::string remedy;
  std::string output;  // Of a program that failed.
};

using Checks = std::vector<Check>;

struct Python {
  std::string program;  // Empty if there is none, or it does not run.
  std::string torch_folder;
  bool has_mpi4py = false;
  bool has_adapter = false;
};

struct Mpi {
  std::string launcher;
  std::vector<std::string> options_for_this_node;  // Empty for a launcher of an unknown kind.
  std::string compiler;
};

struct SelfTest {
  Check result;
  bool used_fallback = false;
  bool expects_native_frames = false;
  size_t native_frames = 0;
  size_t named_frames = 0;
};

Checks check_library(const std::string& version);
Checks check_settings();
Checks check_folders();

// These two also fill in what they find.
Checks check_python(const std::string& program, Python& python);
Checks check_mpi(Mpi& mpi);

// Builds the adapter if it is missing.
Checks check_adapter(Python& python);
Checks check_gpu(const Python& python);

SelfTest run_self_test(const DoctorOptions& options, const Python& python, const Mpi& mpi);
Check check_symbols(const SelfTest& test);

}  // namespace ranktrace::cli::doctor
