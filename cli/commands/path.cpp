// ranktrace path
#include "cli/commands/commands.h"
#include "cli/programs.h"
#include "cli/torch_adapter.h"
#include "report/text/terminal.h"

namespace ranktrace::cli {

int path_command(const std::string& python) {
  const std::string library = preloadable_library();
  const std::string chosen = choose_python(python);
  if (const std::string trouble = ensure_torch_adapter(chosen, !python.empty()); !trouble.empty()) {
    report::warn("torch will be traced by the slower fallback, since its adapter is missing: " +
                 trouble);
  }
  report::print(library + "\n");
  return kExitHealthy;
}

}  // namespace ranktrace::cli
