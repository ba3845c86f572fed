// The `ranktrace` that pip puts on the PATH. It becomes the real one, in the Python package.
// A Python entry point or a shell script would change the job's ignored signals or its environment.
#include <glob.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <string>

namespace {

constexpr int kExitError = 2;

// Where pip puts packages, seen from its folder of programs. The last is for `pip --target`.
constexpr std::array kPackageFolders{"../lib*/python3*/*-packages", ".."};

// Several Pythons may share one folder of programs, each with another release of ranktrace.
constexpr const char* kCommand =
    "/ranktrace-" RANKTRACE_VERSION ".dist-info/../ranktrace/bin/ranktrace";

std::string own_folder() {
  std::array<char, PATH_MAX> buffer{};
  if (readlink("/proc/self/exe", buffer.data(), buffer.size() - 1) < 0) return {};
  const std::string program = buffer.data();
  return program.substr(0, program.rfind('/') + 1);
}

std::string escape_for_glob(const std::string& text) {
  std::string escaped;
  for (const char letter : text) {
    if (std::strchr("*?[\\", letter) != nullptr) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

// Empty if there is none.
std::string find_command(const std::string& folder) {
  for (const char* packages : kPackageFolders) {
    glob_t found{};
    const std::string pattern = escape_for_glob(folder) + packages + kCommand;
    std::string command = glob(pattern.c_str(), 0, nullptr, &found) == 0 ? found.gl_pathv[0] : "";
    globfree(&found);
    if (!command.empty()) return command;
  }
  return {};
}

int fail(const std::string& problem) {
  std::fprintf(stderr, "[ranktrace]: %s\n", problem.c_str());
  return kExitError;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::string folder = own_folder();
  if (folder.empty()) return fail("/proc/self/exe cannot be read; ranktrace needs /proc");
  const std::string command = find_command(folder);
  if (command.empty()) {
    return fail("no Python package of ranktrace " RANKTRACE_VERSION " belongs to " + folder +
                "; install it again with pip, and link to that program rather than copy it");
  }
  execv(command.c_str(), arguments);
  const char* cause = std::strerror(errno);
  return fail(command + " cannot be run: " + cause);
}
