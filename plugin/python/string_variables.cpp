#include "plugin/python/string_variables.h"

#include "common/hash.h"
#include "plugin/python/api.h"
#include "plugin/python/frames.h"

namespace ranktrace::plugin::python {
namespace {

// A framework may have ten frames between its loop over the metrics and the collective.
constexpr size_t kMostFrames = 16;
constexpr size_t kLongestString = 128;
constexpr int kMostGlobals = 1024;

bool is_a(const void* object, const void* type) {
  return object != nullptr && field(object, kObjectType) == type;
}

// From 3.14 the lowest bit is a tag, and with the next one it marks what is no object.
const void* object_in(uintptr_t slot) {
  const auto* object = reinterpret_cast<const void*>((slot & 2U) != 0 ? 0 : slot & ~uintptr_t{1});
  return is_a(object, api()->cell_type) ? field(object, kCellContent) : object;
}

template <typename Visit>
void for_each_variable(const void* frame, Visit visit) {
  const Layout& at = *api()->layout;
  const void* names =
      field(code_of(frame), at.minor_version == 10 ? kCodeVariablesBefore311 : kCodeVariables);
  for (int index = 0; index < field<ssize_t>(names, kObjectSize); ++index) {
    const int offset = index * static_cast<int>(sizeof(void*));
    visit(field(names, at.tuple_items + offset),
          object_in(field<uintptr_t>(frame, at.frame_variables + offset)));
  }
  const void* dictionary = field(frame, at.frame_namespace);
  if (!is_a(dictionary, api()->dictionary_type) ||
      function_of({code_of(frame), 0, false}).view() != "<module>")
    return;
  ssize_t position = 0;
  const void* name = nullptr;
  const void* value = nullptr;
  for (int count = 0;
       count < kMostGlobals && api()->next_item(dictionary, &position, &name, &value) != 0; ++count)
    visit(name, value);
}

}  // namespace

void for_each_string_variable(void (*visit)(void* state, const StringVariable&), void* state) {
  std::array<const void*, kMostFrames> frames{};
  const size_t count = list_raw_frames(frames);
  if (count == 0) return;
  const int gil = api()->take_gil();
  for (uint32_t depth = 0; depth < count; ++depth) {
    for_each_variable(frames[depth], [&](const void* name, const void* value) {
      if (!is_a(value, api()->string_type) || field<size_t>(value, kObjectSize) > kLongestString)
        return;
      const uint64_t digest = common::mix_text(0, text_of(value));
      visit(state, {depth, text_of(name), digest});
    });
  }
  api()->release_gil(gil);
}

}  // namespace ranktrace::plugin::python
