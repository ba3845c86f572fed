#include "cuda/modes.h"

#include <cstdlib>

#include "common/files.h"
#include "common/settings.h"
#include "plugin/identity/process_facts.h"

namespace ranktrace::cuda {
namespace {

namespace setting = common::setting;

constinit Modes chosen;

// The driver reads both variables when it starts, which is later than this.
[[gnu::constructor]] void read_modes() {
  const plugin::ProcessFacts& facts = plugin::process_facts();
  if (!facts.enabled) return;
  const common::KeepErrno keep;
  chosen = {.runtime = common::is_on(setting::kCuda),
            .events = common::is_on(setting::kCudaEvents),
            .graph_marks = common::is_on(setting::kCudaGraphMarks),
            .cupti = common::is_on(setting::kCupti)};
  if (common::is_on(setting::kCudaSync)) setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  if (!chosen.cupti) return;
  constexpr const char* kInjection = "CUDA_INJECTION64_PATH";
  if (common::environment(kInjection).empty()) setenv(kInjection, facts.library.c_str(), 1);
  chosen.has_foreign_injection = common::environment(kInjection) != facts.library.view();
}

}  // namespace

const Modes& modes() { return chosen; }

}  // namespace ranktrace::cuda
