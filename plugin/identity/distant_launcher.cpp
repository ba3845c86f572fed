#include "plugin/identity/distant_launcher.h"

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>

#include "common/ownership.h"
#include "common/settings.h"
#include "common/timing.h"
#include "plugin/identity/process_facts.h"
#include "plugin/identity/watcher_start.h"
#include "record/live/shared_folder.h"

namespace ranktrace::plugin {
namespace {

using common::Path;

constexpr std::array<std::string_view, 5> kLaunchers{"mpirun", "mpiexec", "orterun", "prterun",
                                                     "srun"};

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
  const Path note = record::launch_note(absolute_path(common::records_folder()),
                                        record::name_of_launch(getpid()));
  // Without RANKTRACE_DIR, a watcher writes the note only once it has seen a failure.
  if (status != 0 && common::text_of(common::setting::kDir).empty())
    common::wait_until(timing::kLaunchNote, [&] { return access(note.c_str(), F_OK) == 0; });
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
  if (!process_facts().enabled || std::ranges::none_of(kLaunchers, is_named)) return;
  // One launcher may start its daemons by another, and the outer one has the log.
  const auto own = record::name_of_launch(getpid());
  setenv(record::kLaunchVariable, own.c_str(), 0);
  if (common::environment(record::kLaunchVariable) == own.view())
    on_exit(at_exit_of_launcher, nullptr);
}

void show_folder_to_launcher(const Session& session) {
  if ((session.header().features & record::format::kKeepWhenHealthy) != 0)
    record::show_folder_to_launcher(session.identity(), session.save_folder);
}

}  // namespace ranktrace::plugin
