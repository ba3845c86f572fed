#include "plugin/python/ties.h"

#include <utility>

#include "plugin/failures/cxx_runtime.h"
#include "plugin/identity/process_facts.h"
#include "plugin/python/api.h"

namespace ranktrace::plugin::python {
namespace {

std::array<Tie, 256> recent_ties;
size_t tie_count = 0;
pid_t process_of_ties = 0;

const void* raised_value(const void* thread) { return field(thread, api()->layout->thread_raised); }

// These only carry an existing Python exception through C++ code.
bool is_carrier(const void* type) {
  const std::string_view name = mangled_name(type);
  return common::contains(name, "python_error") || common::contains(name, "error_already_set");
}

}  // namespace

bool is_raising() {
  const void* thread = readable_thread();
  return thread != nullptr && holds_gil() && raised_value(thread) != nullptr;
}

bool tie_to_raised_exception(const Thrown& thrown) {
  Frames frames;
  capture(frames);
  if (frames.count == 0 || is_carrier(thrown.type)) return false;
  if (std::exchange(process_of_ties, process_facts().pid) != process_facts().pid) tie_count = 0;

  const Frame& frame = frames.frames[0];
  recent_ties[tie_count++ % recent_ties.size()] = {raised_value(readable_thread()), frame,
                                                   position_of(frame).line, thrown.site,
                                                   thrown.thread != thread_id()};
  return true;
}

std::optional<Tie> find_tie(const void* exception, const void* first_argument, const Frame& frame) {
  if (process_of_ties != process_facts().pid) return std::nullopt;
  for (size_t age = 1; age <= std::min(tie_count, recent_ties.size()); ++age) {
    const Tie& tie = recent_ties[(tie_count - age) % recent_ties.size()];
    if (tie.value != exception && tie.value != first_argument) continue;
    const bool agrees = tie.frame.code == frame.code && tie.frame.offset == frame.offset;
    return agrees || frame.code == nullptr ? std::optional(tie) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace ranktrace::plugin::python
