#include "plugin/stacks/stacks.h"

#include <sys/stat.h>

#include "common/clock.h"
#include "common/files.h"
#include "common/hash.h"
#include "plugin/identity/process_facts.h"
#include "plugin/stacks/module_epoch.h"
#include "plugin/stacks/side_stack.h"
#include "plugin/stacks/unwind.h"

namespace ranktrace::plugin {
namespace {

using common::Path;
using record::format::EntryKind;
namespace format = record::format;

constexpr format::FileStamp kNoFile{-1, 0};

format::FileStamp stamp_of(const struct stat& status) {
  return {status.st_size, common::nanoseconds(status.st_mtim)};
}

Path path_of(const LoadedModule& module) {
  if (module.name.empty()) {
    std::array<char, PATH_MAX> buffer{};
    (void)!readlink("/proc/self/exe", buffer.data(), buffer.size() - 1);
    std::string_view path = buffer.data();
    constexpr std::string_view kReplaced = " (deleted)";
    if (path.ends_with(kReplaced)) path.remove_suffix(kReplaced.size());
    return Path::of(path);
  }
  // The vDSO has a name and no file.
  return common::contains(module.name, "/") ? absolute_path(module.name) : Path::of(module.name);
}

format::NativeFrame encode(Session& session, const void* address, Priority priority) {
  const auto module = module_at(address);
  if (module) rely_on(*module);
  const Ref ref = module ? intern_module(session, *module, priority) : 0;
  return {reinterpret_cast<uintptr_t>(address) - (ref == 0 ? 0 : module->bias), ref, 0};
}

format::PythonFrame encode(Session& session, const python::Frame& frame, Priority priority) {
  const python::Position position = python::position_of(frame);
  return {.source = intern_source(session, python::file_of(frame), priority),
          .function = session.intern_text(python::function_of(frame), priority),
          .context_manager = 0,
          .line = position.line,
          .end_line = position.end_line,
          .column = position.column,
          .end_column = position.end_column,
          .flags = frame.enters_interpreter ? uint16_t{format::kEntersInterpreter} : uint16_t{0},
          .inline_depth = 0};
}

template <typename Make>
Ref intern_on_side_stack(InternTable& table, uint64_t key, Make make) {
  return table.intern(key, [&] {
    const common::KeepErrno keep;
    Ref made = 0;
    on_side_stack([&] { made = make(); });
    return made;
  });
}

template <typename Item>
void append(char*& bytes, const Item& item) {
  std::memcpy(bytes, &item, sizeof item);
  bytes += sizeof item;
}

}  // namespace

Ref intern_module(Session& session, const LoadedModule& module, Priority priority) {
  const uint64_t key =
      common::mix_text(common::mix_text(module.bias, module.name), module.build_id());
  return session.interned.intern(key, [&] {
    const Path path = path_of(module);
    struct stat status {};
    const bool found = stat(module.name.empty() ? "/proc/self/exe" : path.c_str(), &status) == 0;
    const format::Module entry{module.bias,
                               module.range().start - module.bias,
                               module.range().end - module.bias,
                               found ? stamp_of(status) : kNoFile,
                               session.writer.add_text(path, priority),
                               session.writer.add_text(module.build_id(), priority)};
    return entry.path == 0 ? 0 : session.writer.add(EntryKind::module, entry, priority);
  });
}

Ref intern_source(Session& session, std::string_view path, Priority priority) {
  return session.interned.intern(common::mix_text(1, path), [&] {
    const Path file = path.empty() || path[0] == '<' ? Path::of(path) : absolute_path(path);
    struct stat status {};
    const bool found = stat(file.c_str(), &status) == 0;
    const bool changed = common::nanoseconds(status.st_ctim) > process_facts().start_wall_time;
    const format::Source entry{found ? stamp_of(status) : kNoFile,
                               session.writer.add_text(file, priority), changed ? 1U : 0U};
    return session.writer.add(EntryKind::source, entry, priority);
  });
}

uint64_t hash_frames(std::span<void* const> native, const python::Frames& python) {
  uint64_t hash = python.hash + (native.empty() ? 0 : module_epoch());
  for (const void* address : native) hash = common::mix(hash, address);
  return hash;
}

Ref intern_stack(Session& session, std::span<void* const> native, const python::Frames& python,
                 Priority priority) {
  return intern_on_side_stack(session.stacks(priority), hash_frames(native, python), [&] {
    const auto is_foreign = [](const void* address) { return !own_code().contains(address); };
    const format::Stack head{
        static_cast<uint32_t>(std::count_if(native.begin(), native.end(), is_foreign)),
        static_cast<uint32_t>(python.count), python.of_main_thread ? 1U : 0U,
        native.size() == NativeFrames{}.addresses.size() || python.cut ? 1U : 0U};
    const size_t size = sizeof head + head.native_count * sizeof(format::NativeFrame) +
                        head.python_count * sizeof(format::PythonFrame);
    auto entry = session.writer.allocate(EntryKind::stack, size, priority);
    if (entry.ref == 0) return Ref{0};
    append(entry.bytes, head);
    priority = std::max(priority, Priority::routine);  // Other stacks share these names.
    for (const void* address : native) {
      if (is_foreign(address)) append(entry.bytes, encode(session, address, priority));
    }
    for (const python::Frame& frame : python.span()) {
      append(entry.bytes, encode(session, frame, priority));
    }
    return entry.ref;
  });
}

Ref intern_stack_within(Session& session, const python::Frames& python, Ref outer,
                        Priority priority) {
  return intern_on_side_stack(session.stacks(priority), common::mix(python.hash, outer), [&] {
    const format::Stack& callers = *session.writer.edit<format::Stack>(outer);
    const auto outer_frames =
        session.writer.entry(outer).last(callers.python_count * sizeof(format::PythonFrame));
    const format::Stack head{0, static_cast<uint32_t>(python.count) + callers.python_count, 0,
                             callers.cut};
    auto entry = session.writer.allocate(
        EntryKind::stack, sizeof head + head.python_count * sizeof(format::PythonFrame), priority);
    if (entry.ref == 0) return Ref{0};
    append(entry.bytes, head);
    for (const python::Frame& frame : python.span())
      append(entry.bytes, encode(session, frame, std::max(priority, Priority::routine)));
    std::memcpy(entry.bytes, outer_frames.data(), outer_frames.size());
    return entry.ref;
  });
}

Ref capture_stack(Session& session, Priority priority) {
  Ref stack = 0;
  on_side_stack([&] {
    NativeFrames native;
    capture_native(native);
    python::Frames python;
    python::capture(python);
    stack = intern_stack(session, native.span(), python, priority);
  });
  return stack;
}

}  // namespace ranktrace::plugin
