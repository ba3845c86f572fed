#include "plugin/python/launch_module.h"

#include <cstring>

#include "common/files.h"
#include "plugin/failures/ends.h"
#include "plugin/failures/starter.h"
#include "plugin/identity/process_facts.h"
#include "plugin/python/frames.h"
#include "plugin/stacks/stacks.h"

namespace ranktrace::plugin::python {
namespace {

namespace format = record::format;

Object* note_torch(Object* /*self*/, Object* arguments) {
  const char* folder = nullptr;
  if (api()->parse(arguments, "y", &folder) == 0) return nullptr;
  if (Session* session = presumed_session()) {
    session->note(format::kTorchFolder, absolute_path(folder));
    look_for_signs_of_job(*session);
  }
  return none();
}

Object* expect_children(Object* /*self*/, Object* /*arguments*/) {
  const Session* session = current_session();
  const bool is_at_work = session != nullptr && session->writer.position() != 0;
  if (!is_at_work && !expects_presumed_children()) {
    expect_presumed_children();
    watch_exit();
  }
  return api()->build("i", is_at_work ? 0 : 1);
}

Object* presume_spawned(Object* /*self*/, Object* arguments) {
  Spawn spawn;
  if (api()->parse(arguments, "iiii", &spawn.index, &spawn.count, &spawn.parent, &spawn.call) == 0)
    return nullptr;
  const common::KeepErrno keep;
  note_main_thread();
  if (spawn.index >= 0 && spawn.index < spawn.count && spawn.count <= format::kMaxRanks)
    presume_rank(presume_from_spawn(spawn));
  return none();
}

Object* note_launch_stack(Object* /*self*/, Object* arguments) {
  Object* frames = nullptr;
  if (api()->parse(arguments, "O", &frames) == 0) return nullptr;
  Session* session = current_or_presumed_session();
  if (session == nullptr || session->header().facts[format::kLaunchStack] != 0) return none();
  const auto count = static_cast<uint32_t>(std::max<ssize_t>(api()->tuple_size(frames), 0));
  const format::Stack head{0, count, 0, 0};
  const auto entry = session->writer.allocate(format::EntryKind::stack,
                                              sizeof head + count * sizeof(format::PythonFrame),
                                              Priority::routine);
  if (entry.ref == 0) return none();
  std::memcpy(entry.bytes, &head, sizeof head);
  for (uint32_t index = 0; index < count; ++index) {
    const char* file = nullptr;
    const char* function = nullptr;
    int line = 0;
    if (api()->parse(api()->tuple_item(frames, index), "yyi", &file, &function, &line) == 0)
      return nullptr;
    const format::PythonFrame frame{.source = intern_source(*session, file, Priority::routine),
                                    .function = session->intern_text(function, Priority::routine),
                                    .line = line,
                                    .end_line = line,
                                    .column = -1,
                                    .end_column = -1};
    std::memcpy(entry.bytes + sizeof head + index * sizeof frame, &frame, sizeof frame);
  }
  record::shared(session->header().facts[format::kLaunchStack]).store(entry.ref);
  return none();
}

Object* blame_child(Object* /*self*/, Object* /*arguments*/) {
  return api()->build("i", pass_failure_to_child() ? 1 : 0);
}

Object* blame_spawned(Object* /*self*/, Object* arguments) {
  int child = 0;
  if (api()->parse(arguments, "i", &child) == 0) return nullptr;
  pass_failure_to_spawned(child);
  return none();
}

constexpr std::array<Method, 7> kMethods{{{"note_torch", note_torch},
                                          {"expect_children", expect_children},
                                          {"presume_spawned", presume_spawned},
                                          {"note_launch_stack", note_launch_stack},
                                          {"blame_child", blame_child},
                                          {"blame_spawned", blame_spawned},
                                          {nullptr, nullptr}}};

}  // namespace

const Method* launch_methods() { return kMethods.data(); }

}  // namespace ranktrace::plugin::python
