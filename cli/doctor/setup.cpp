// ranktrace's own parts and its settings.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include "cli/doctor/checks.h"
#include "cli/programs.h"
#include "common/settings.h"
#include "record/live/live_folder.h"
#include "report/text/lines.h"

namespace ranktrace::cli::doctor {
namespace {

namespace setting = common::setting;

bool is_setting(std::string_view name) {
  return std::any_of(setting::kAll.begin(), setting::kAll.end(),
                     [&](const common::Setting& known) { return name == known.name; });
}

// A job keeps quiet about those that are near no setting's name.
std::vector<std::string_view> other_unknown_names(std::string_view warnings) {
  std::vector<std::string_view> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    std::string_view value = *entry;
    const std::string_view name = common::take_field(value, '=');
    if (name.starts_with("RANKTRACE_") && !value.empty() && !is_setting(name) &&
        name != record::kRunVariable &&
        !common::contains(warnings, fmt::format("{}{} ", report::kJobPrefix, name)))
      names.push_back(name);
  }
  return names;
}

std::string describe_chosen() {
  std::vector<std::string> chosen;
  for (const common::Setting& known : setting::kAll) {
    if (const std::string_view value = common::text_of(known); !value.empty())
      chosen.push_back(fmt::format("{}={}", known.name, value));
  }
  return chosen.empty() ? "the defaults" : fmt::to_string(fmt::join(chosen, " "));
}

}  // namespace

Checks check_library(const std::string& version) {
  Checks checks{{Health::ok, "ranktrace", version + ", " + plugin_library().native()}};
  const std::string watcher(common::text_of(setting::kWatcher));
  // A rank does not look in PATH.
  if (!watcher.empty() && find_program(std::filesystem::absolute(watcher)).empty()) {
    checks.push_back({Health::problem, "watcher",
                      watcher + " is not a program, so a job will have no verdict",
                      "unset RANKTRACE_WATCHER, or give it the path of the ranktrace command"});
  }
  return checks;
}

Checks check_settings() {
  Checks checks;
  if (!common::is_on(setting::kEnabled)) {
    checks.push_back({Health::problem, "settings", "RANKTRACE_ENABLED is off: nothing is traced",
                      "unset RANKTRACE_ENABLED; the self-test runs without it"});
  }
  const auto warnings = common::setting_warnings();
  for (std::string_view rest = warnings; !rest.empty();) {
    const std::string_view line =
        common::slice(common::take_field(rest, '\n'), report::kJobPrefix.size());
    checks.push_back({Health::warning, "settings", std::string(line)});
  }
  for (const std::string_view name : other_unknown_names(warnings)) {
    checks.push_back(
        {Health::warning, "settings",
         fmt::format("{} is not a setting, and is ignored; `ranktrace --help` lists them", name)});
  }
  if (checks.empty()) checks.push_back({Health::ok, "settings", describe_chosen()});
  return checks;
}

}  // namespace ranktrace::cli::doctor
