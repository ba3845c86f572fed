#include "cli/programs.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>

#include "common/hash.h"
#include "record/live/live_folder.h"

namespace ranktrace::cli {

namespace fs = std::filesystem;

std::string find_program(const std::string& name) {
  const auto is_program = [](const std::string& path) {
    std::error_code ignored;
    return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path, ignored);
  };
  if (common::contains(name, "/")) return is_program(name) ? name : "";
  for (std::string_view folders = common::environment("PATH"); !folders.empty();) {
    std::string path = fs::path(common::take_field(folders, ':')) / name;
    if (is_program(path)) return path;
  }
  return {};
}

std::vector<char*> argument_vector(const std::vector<std::string>& words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (const std::string& word : words) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  return arguments;
}

Output run_helper(const std::vector<std::string>& words) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  const common::File reader(ends[0]);
  common::File writer(ends[1]);

  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) variables.emplace_back(*entry);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, writer.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, writer.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words.front().c_str(), &actions, nullptr,
                                 argument_vector(words).data(), argument_vector(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return {false, fmt::format("{}: {}", words.front(), std::strerror(error))};
  close(writer.release());

  Output output;
  std::array<char, 4096> buffer{};
  ssize_t size = 0;
  while ((size = read(reader.descriptor(), buffer.data(), buffer.size())) > 0)
    output.text.append(buffer.data(), size);
  int status = 0;
  output.succeeded = waitpid(child, &status, 0) == child && status == 0;
  return output;
}

fs::path plugin_library() {
  fs::path library =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/libranktrace.so";
  if (!fs::exists(library))
    throw std::runtime_error(library.string() + " is missing; build or install ranktrace again");
  return library;
}

std::string preloadable_library() {
  std::string library = plugin_library();
  const auto is_preloadable = [](const std::string& path) {
    return path.find_first_of(" :") == std::string::npos;
  };
  if (is_preloadable(library)) return library;

  const auto root = common::Path::of("/tmp/ranktrace-", geteuid());
  const std::string folder =
      fmt::format("{}/library-{:x}", root.view(), common::mix_text(0, library));
  std::string link = folder + "/libranktrace.so";
  if (!record::prepare_live_root(root) || !common::make_folders(folder) ||
      (symlink(library.c_str(), link.c_str()) != 0 && errno != EEXIST)) {
    throw std::runtime_error("LD_PRELOAD cannot hold a space or a colon; move " + library +
                             " to a path without them");
  }
  return link;
}

}  // namespace ranktrace::cli
