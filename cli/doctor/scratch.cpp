#include "cli/doctor/scratch.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <cstring>
#include <fstream>

#include "cli/programs.h"
#include "common/files.h"
#include "common/spelling.h"
#include "common/text.h"
#include "common/timing.h"
#include "doctor_programs.h"

namespace ranktrace::cli::doctor {
namespace {

namespace fs = std::filesystem;

// These would make a process a rank of the caller's job, send a launcher to the scheduler's other
// nodes, or send records and verdicts to the caller's folders. RANK covers RANKTRACE_.
constexpr std::array<std::string_view, 24> kCallersPrefixes{
    "RANK",        "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_", "ROLE_",        "WORLD_SIZE",
    "MASTER_",     "PET_",       "TORCHELASTIC_",    "SLURM",  "PBS_",         "LSB_",
    "PE_HOSTFILE", "LOADL_",     "COBALT_",          "FLUX_",  "PMI_",         "PMIX_",
    "OMPI_COMM_",  "OMPI_MCA_",  "PRTE_MCA_",        "HYDRA_", "I_MPI_HYDRA_", "MPI_LOCAL"};

bool is_callers(std::string_view name) {
  // Open MPI may need this one to find its own parts.
  if (name.ends_with("_component_path")) return false;
  return std::any_of(kCallersPrefixes.begin(), kCallersPrefixes.end(), [&](std::string_view start) {
    return common::equal_in_any_case(common::slice(name, 0, start.size()), start);
  });
}

void replace_variables(const Variables& variables) {
  std::vector<std::string> dropped;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view text = *entry;
    if (const auto name = common::take_field(text, '='); is_callers(name))
      dropped.emplace_back(name);
  }
  for (const std::string& name : dropped) unsetenv(name.c_str());
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
}

std::string end_of_file(const fs::path& path) {
  constexpr size_t kMaxSize = 256 << 10;
  const size_t size = fs::file_size(path);
  std::string text(std::min(size, kMaxSize), '\0');
  const common::File file(path.c_str(), O_RDONLY);
  text.resize(common::read_at(file.descriptor(), text, size - text.size()));
  return text;
}

}  // namespace

std::string locate(const std::string& program) {
  const std::string path = find_program(program);
  return path.empty() ? path : fs::absolute(path).native();
}

std::string_view embedded_program(std::string_view name) {
  for (const auto& [file, source] : kDoctorPrograms) {
    if (file == name) return source;
  }
  throw std::logic_error(fmt::format("{} is not embedded", name));
}

Scratch::Scratch() {
  const std::string_view chosen = common::environment("TMPDIR");
  const fs::path parent = fs::absolute(chosen.empty() ? "/tmp" : chosen);
  std::string path = parent / "ranktrace-doctor-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    throw std::runtime_error(fmt::format("cannot make a folder in {} ({}); set TMPDIR",
                                         parent.native(), std::strerror(errno)));
  }
  folder_ = path;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::string Scratch::add_program(std::string_view name) const {
  std::string path = folder_ / name;
  if (!common::replace_file(path, embedded_program(name))) {
    throw std::runtime_error(
        fmt::format("cannot write {} ({}); set TMPDIR", path, std::strerror(errno)));
  }
  return path;
}

Run Scratch::capture(const std::function<int()>& body, int64_t limit) const {
  const fs::path log = folder_ / "log";
  const auto redirected = [&] {
    const common::File input("/dev/null", O_RDONLY);
    const common::File output(log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    const bool is_ready = dup2(input.descriptor(), STDIN_FILENO) >= 0 &&
                          dup2(output.descriptor(), STDOUT_FILENO) >= 0 &&
                          dup2(output.descriptor(), STDERR_FILENO) >= 0;
    return is_ready ? body() : 1;
  };
  const Outcome outcome = supervise(redirected, limit, signals_);
  return {outcome, end_of_file(log)};
}

Run Scratch::run(const std::vector<std::string>& words, const Variables& variables,
                 int64_t limit) const {
  const auto execute = [&] {
    replace_variables(variables);
    setenv("TMPDIR", folder_.c_str(), 1);
    fs::current_path(folder_);
    execv(words.front().c_str(), argument_vector(words).data());
    common::write_all(STDERR_FILENO, fmt::format("{}: {}\n", words.front(), std::strerror(errno)));
    return 1;
  };
  return capture(execute, limit);
}

Run Scratch::ask(const std::function<std::string()>& question) const {
  const auto answer = [&] {
    const std::string text = question();
    // What a library has printed meanwhile is no part of it.
    return ftruncate(STDOUT_FILENO, 0) == 0 && common::write_all(STDOUT_FILENO, text) ? 0 : 1;
  };
  return capture(answer, timing::kDoctorQuestion);
}

}  // namespace ranktrace::cli::doctor
