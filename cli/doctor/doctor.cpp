// ranktrace doctor
#include <fmt/format.h>

#include <deque>
#include <functional>

#include "cli/doctor/checks.h"
#include "cli/torch_adapter.h"
#include "common/text.h"
#include "report/text/terminal.h"

namespace ranktrace::cli {
namespace doctor {
namespace {

using report::Style;

constexpr auto kHealths =
    std::to_array<std::pair<std::string_view, Style>>({{"ok", Style::good},
                                                       {"absent", Style::faint},
                                                       {"warning", Style::warning},
                                                       {"problem", Style::trouble}});
constexpr size_t kHealthWidth = 9;
constexpr size_t kTopicWidth = 13;

std::deque<std::string_view> last_lines(std::string_view output) {
  constexpr size_t kMaxLines = 20;
  std::deque<std::string_view> lines;
  while (!output.empty()) {
    const std::string_view line = common::take_field(output, '\n');
    if (!line.empty()) lines.push_back(line);
    if (lines.size() > kMaxLines) lines.pop_front();
  }
  return lines;
}

report::Text render(const Check& check) {
  constexpr size_t kMaxOutputLine = 200;
  report::Lines lines("");
  const auto [health, style] = kHealths.at(static_cast<size_t>(check.health));
  lines.add(0, style, health,
            fmt::format("{:{}}{:{}}{}", "", kHealthWidth - health.size(), check.topic, kTopicWidth,
                        check.text));
  for (const std::string_view line : last_lines(check.output))
    lines.add(kHealthWidth + kTopicWidth, fmt::format("| {}", line), kMaxOutputLine);
  if (!check.remedy.empty()) lines.add(kHealthWidth + kTopicWidth, "fix: " + check.remedy);
  return lines.text();
}

// One check that cannot be made does not keep the others from it.
Checks attempt(const char* topic, const std::function<Checks()>& make) {
  try {
    return make();
  } catch (const std::exception& error) {
    return {{Health::problem, topic, error.what()}};
  }
}

int examine(const DoctorOptions& options) {
  const std::string program = choose_python(options.python);
  bool has_problem = false;
  const auto show = [&](const Checks& checks) {
    for (const Check& check : checks) {
      report::print_coloured(render(check));
      has_problem = has_problem || check.health == Health::problem;
    }
  };
  Python python;
  Mpi mpi;
  show(attempt("ranktrace", [&] { return check_library(options.version); }));
  show(check_settings());
  show(attempt("folders", check_folders));
  show(attempt("Python", [&] { return check_python(program, python); }));
  show(attempt("adapter", [&] { return check_adapter(python); }));
  show(attempt("MPI", [&] { return check_mpi(mpi); }));
  show(attempt("CUDA", [&] { return check_gpu(python); }));
  show(attempt("self-test", [&] {
    const SelfTest test = run_self_test(options, python, mpi);
    Checks checks{check_symbols(test), test.result};
    if (test.used_fallback && python.has_adapter) {
      checks.insert(checks.begin(),
                    {Health::warning, "adapter", "it did not load in the self-test's ranks",
                     "remove its folder, and run this again with a CXX that is no newer than the "
                     "job's libstdc++"});
    }
    return checks;
  }));
  return has_problem ? kExitFinding : kExitHealthy;
}

}  // namespace
}  // namespace doctor

int doctor_command(const DoctorOptions& options) { return doctor::examine(options); }

}  // namespace ranktrace::cli
