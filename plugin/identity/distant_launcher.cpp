#include "plugin/identity/distant_launcher.h"

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>

#include "common/ownership.h"
#include "common/process.h"
#include "common/settings.h"
#include "plugin/identity/process_facts.h"
#include "plugin/identity/watcher_start.h"

namespace ranktrace::plugin {
namespace {

using common::Path;

// Open MPI passes only variables with its prefix on to other hosts. The other launchers pass all.
constexpr const char* kLaunchVariable = "OMPI_RANKTRACE_LAUNCH";

constexpr std::array<std::string_view, 5> kLaunchers{"mpirun", "mpiexec", "orterun", "prterun",
                                                     "srun"};

common::Text<96> start_of_names_on_this_node() {
  return common::Text<96>::of(common::Hex{common::node_id()}, '-');
}

common::Text<96> name_of_own_launch() {
  const auto status = common::process_status(getpid());
  return common::Text<96>::of(start_of_names_on_this_node(), getpid(), '-',
                              status ? status->start_ticks : 0);
}

Path note_of(std::string_view launch) {
  return Path::of(absolute_path(common::records_folder()), "/.launch-", launch);
}

void print_verdict(const char* folder) {
  const Path command = watcher_command();
  const std::array<const char*, 4> arguments{"ranktrace", "last-word", folder, nullptr};
  pid_t child = 0;
  if (posix_spawn(&child, command.c_str(), nullptr, nullptr,
                  const_cast<char* const*>(arguments.data()), environ) != 0)
    return;
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void at_exit_of_launcher(int status, void* /*unused*/) {
  const Path note = note_of(name_of_own_launch());
  const common::File file = common::open_own(note.c_str(), O_RDONLY);
  std::array<char, PATH_MAX> folder{};
  if (!file || common::read_at(file.descriptor(), {folder.data(), folder.size() - 1}, 0) == 0)
    return;
  unlink(note.c_str());
  if (status != 0) print_verdict(folder.data());
}

}  // namespace

void watch_if_launcher() {
  const std::string_view program = program_invocation_short_name;
  const auto is_named = [&](std::string_view launcher) { return program.starts_with(launcher); };
  if (!process_facts().enabled || common::text_of(common::setting::kDir).empty() ||
      std::ranges::none_of(kLaunchers, is_named))
    return;
  // One launcher may start its daemons by another, and the outer one has the log.
  const auto own = name_of_own_launch();
  setenv(kLaunchVariable, own.c_str(), 0);
  if (common::environment(kLaunchVariable) == own.view()) on_exit(at_exit_of_launcher, nullptr);
}

void show_folder_to_launcher(const Session& session) {
  const std::string_view launch = common::environment(kLaunchVariable);
  // Under torchrun, each node has a launcher and a log of its own.
  if (session.identity().rank != 0 || session.identity().launcher == record::Launcher::torchrun ||
      (session.header().features & record::format::kKeepWhenHealthy) == 0 || launch.empty() ||
      launch.starts_with(start_of_names_on_this_node()))
    return;
  common::replace_file(note_of(launch), session.save_folder);
}

}  // namespace ranktrace::plugin
