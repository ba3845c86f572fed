// Who started this process, and as which rank, going by the launchers' variables.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string_view>

#include "record/vocabulary.h"

namespace ranktrace::plugin {

struct Launch {
  record::Launcher launcher = record::Launcher::unknown;
  int rank = 0;
  int world_size = 0;
  int local_size = 0;
  pid_t launcher_pid = 0;
  uint64_t launcher_start_ticks = 0;
  uint64_t attempt_key = 0;  // Equal for the ranks that one launcher started together on this node.
  uint64_t job = 0;
};

// The innermost launcher's view, if this very process is the one that it started. Scripts'
// children, workers and further launchers inherit the same variables and are no such rank.
std::optional<Launch> direct_launch();

// What an MPI launcher says, which is known before MPI_Init.
std::optional<Launch> mpi_launch();

// For a rank that a runtime named. `rendezvous` joins the ranks if no launcher agrees with it.
Launch launch_as(int rank, int world_size, std::string_view rendezvous);

// Whether a launcher's variables are set at all.
bool has_launcher_variables();

}  // namespace ranktrace::plugin
