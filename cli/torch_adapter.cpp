#include "cli/torch_adapter.h"

#include <fmt/format.h>

#include <fstream>
#include <sstream>

#include "adapter_sources.h"
#include "cli/programs.h"
#include "common/adapter_cache.h"
#include "common/settings.h"
#include "common/timing.h"
#include "report/text/terminal.h"

namespace ranktrace::cli {
namespace {

namespace fs = std::filesystem;

// The Python in a script's first line or, where that is too long for the kernel, beside the script.
std::string python_of_script(const std::string& script) {
  std::array<char, 512> buffer{};
  std::string_view start = common::read_start(script.c_str(), buffer);
  if (!start.starts_with("#!") || !common::contains(start, "python")) return {};
  std::istringstream words{std::string(common::take_field(start, '\n').substr(2))};
  for (std::string word; words >> word;) {
    if (common::base_name(word).starts_with("python")) return find_program(word);
  }
  return find_program(fs::path(script).parent_path() / "python3");
}

// Importing torch would take seconds, so it is only located.
std::string find_torch(const std::string& python) {
  const Output output = run_helper({python, "-c",
                                    "import importlib.util as u, os; s = u.find_spec('torch'); "
                                    "print('\\0' + os.path.dirname(s.origin), end='\\0')"});
  std::string_view text = output.text;
  common::take_field(text, '\0');
  return output.succeeded ? std::string(common::take_field(text, '\0')) : "";
}

// Wheels up to 2.6 use the std::string from before GCC 5.
bool uses_old_abi(const fs::path& torch) {
  std::ostringstream library;
  library << std::ifstream(torch / "lib/libc10.so", std::ios::binary).rdbuf();
  return common::contains(library.view(), "_ZN3c105ErrorC1ENS_14SourceLocationESs");
}

std::vector<std::string> compiler_words() {
  std::vector<std::string> words;
  std::istringstream chosen{std::string(common::environment("CXX"))};
  for (std::string word; chosen >> word;) words.push_back(word);
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (words.empty() && !find_program(name).empty()) words.emplace_back(name);
  }
  return words;
}

Output compile(std::vector<std::string> words, const fs::path& torch, const fs::path& adapter) {
  const fs::path sources = adapter.parent_path() / "source";
  for (const auto& [name, text] : kAdapterSources) {
    fs::create_directories((sources / name).parent_path());
    std::ofstream(sources / name) << text;
  }
  const std::string draft = sources / "adapter.so";
  words.insert(
      words.end(),
      {"-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden", "-w",
       fmt::format("-D_GLIBCXX_USE_CXX11_ABI={}", uses_old_abi(torch) ? 0 : 1), "-I", sources,
       "-isystem", torch / "include", sources / "collectives/torch/adapter/adapter.cpp", "-L",
       torch / "lib", "-lc10", "-ltorch_cpu", "-o", draft});
  Output output = run_helper(words);
  if (output.succeeded) {
    fs::permissions(draft, fs::perms::group_write | fs::perms::others_write,
                    fs::perm_options::remove);
    fs::rename(draft, adapter);
  }
  fs::remove_all(sources);
  return output;
}

std::string build(const std::string& torch, const common::Path& adapter, bool retry) {
  const std::vector<std::string> compiler = compiler_words();
  if (compiler.empty()) return "there is no C++ compiler";
  const fs::path folder = common::folder_of(adapter);
  if (!common::make_folders(folder.native())) {
    return fmt::format("{} cannot be made ({}); set RANKTRACE_CACHE_DIR", folder.native(),
                       std::strerror(errno));
  }
  // Whoever can change the sources chooses what runs in the job.
  if (const common::Path exposed = common::exposed_part_of_cache(adapter); !exposed.empty())
    return fmt::format("other users can change {}; set RANKTRACE_CACHE_DIR", exposed.view());
  // Every node of a job may be here at once, on one shared home.
  const common::File lock = common::lock_path(folder.c_str(), timing::kAdapterBuildLock);
  if (common::is_trusted_adapter(adapter)) return {};
  const fs::path log = folder / "build.log";
  if (retry || !fs::exists(log)) {
    if (isatty(STDERR_FILENO) != 0)
      report::warn(
          "compiling the adapter for this torch; that happens once and takes half a minute");
    const Output output = compile(compiler, torch, adapter.view());
    if (output.succeeded) {
      fs::remove(log);
      return common::is_trusted_adapter(adapter) ? ""
                                                 : "other users can write to " + folder.native();
    }
    std::ofstream(log) << output.text;
  }
  return "it did not compile; see " + log.native();
}

}  // namespace

std::string python_of_command(const std::vector<std::string>& command) {
  for (const std::string& word : command) {
    std::string program = word.starts_with('-') ? "" : find_program(word);
    if (program.empty()) continue;
    if (common::base_name(program).starts_with("python")) return program;
    if (std::string python = python_of_script(program); !python.empty()) return python;
  }
  const auto is_script = [](const std::string& word) {
    return word.ends_with(".py") || word.ends_with(".sh");
  };
  return std::any_of(command.begin(), command.end(), is_script) ? find_program("python3") : "";
}

std::string choose_python(const std::string& named) {
  if (named.empty()) return python_of_command({"torchrun", "python3", "python"});
  std::string python = find_program(named);
  if (python.empty()) throw std::runtime_error("there is no program " + named);
  return python;
}

std::string ensure_torch_adapter(const std::string& python, bool retry) {
  const std::string torch =
      python.empty() || !common::is_on(common::setting::kTorchAdapter) ? "" : find_torch(python);
  if (torch.empty()) return {};
  const common::Path adapter = common::adapter_path(torch);
  if (adapter.empty())
    return "there is no cache folder, or torch lacks its libraries; set RANKTRACE_CACHE_DIR";
  try {
    return common::is_trusted_adapter(adapter) ? "" : build(torch, adapter, retry);
  } catch (const fs::filesystem_error& error) {
    return error.what();
  }
}

}  // namespace ranktrace::cli
