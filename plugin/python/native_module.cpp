#include "plugin/python/native_module.h"
#include "common/clock.h"
#include "plugin/pace.h"

#include "plugin/failures/ends.h"
#include "plugin/failures/failure.h"
#include "plugin/failures/question.h"
#include "plugin/monitor.h"
#include "plugin/python/agent.h"
#include "plugin/python/frames.h"
#include "plugin/python/raises/lifetimes.h"
#include "plugin/python/ties.h"
#include "plugin/stacks/stacks.h"

namespace ranktrace::plugin::python {
namespace {

namespace format = record::format;
using format::EntryKind;

Object* load(Object* /*self*/, Object* arguments) {
  const char* name = nullptr;
  if (api()->parse(arguments, "s", &name) == 0) return nullptr;
  return api()->build("O", load_module(name));
}

Object* has_record(Object* /*self*/, Object* arguments) {
  int opens = 0;
  if (api()->parse(arguments, "p", &opens) == 0) return nullptr;
  const Session* session = opens != 0 ? session_for_failure() : current_session();
  return api()->build("i", session != nullptr && !session->failed ? 1 : 0);
}

Object* find_throw(Object* /*self*/, Object* arguments) {
  Object* exception = nullptr;
  Object* first_argument = nullptr;
  Object* code = nullptr;
  int offset = 0;
  if (api()->parse(arguments, "OOOi", &exception, &first_argument, &code, &offset) == 0) {
    return nullptr;
  }
  const auto tie =
      find_tie(exception, first_argument, {code == api()->none ? nullptr : code, offset, false});
  if (!tie) return api()->build("(IIii)", 0U, 0U, 0, 0);
  return api()->build("(IIii)", tie->site->type, tie->site->stack, tie->from_other_thread ? 1 : 0,
                      tie->line);
}

// `frames` is a tuple of tuples, outermost first.
Ref add_stack(Session& session, Object* frames, Priority priority) {
  const auto count = static_cast<uint32_t>(std::max<ssize_t>(api()->tuple_size(frames), 0));
  const format::Stack head{0, count, 0, 0};
  const auto entry = session.writer.allocate(
      EntryKind::stack, sizeof head + count * sizeof(format::PythonFrame), priority);
  if (entry.ref == 0) return 0;
  std::memcpy(entry.bytes, &head, sizeof head);
  auto* stored = reinterpret_cast<format::PythonFrame*>(entry.bytes + sizeof head);
  for (uint32_t index = 0; index < count; ++index) {
    format::PythonFrame& frame = stored[count - 1 - index];
    const char* file = nullptr;
    const char* function = nullptr;
    const char* context_manager = nullptr;
    if (api()->parse(api()->tuple_item(frames, index), "yyyiiiiHH", &file, &function,
                     &context_manager, &frame.line, &frame.end_line, &frame.column,
                     &frame.end_column, &frame.flags, &frame.inline_depth) == 0) {
      return 0;
    }
    frame.source = intern_source(session, file, priority);
    frame.function = session.intern_text(function, priority);
    frame.context_manager = session.intern_text(context_manager, priority);
  }
  return entry.ref;
}

Object* add_exception(Object* /*self*/, Object* arguments) {
  Session* session = current_session();
  if (session == nullptr) return api()->build("I", 0U);
  format::Error error = new_error(*session, record::ErrorKind::python_exception);
  const char* type = nullptr;
  const char* message = nullptr;
  Object* frames = nullptr;
  int from_other_thread = 0;
  int line = 0;
  int is_explicit = 0;
  if (api()->parse(arguments, "yyO(IIii)Ipi", &type, &message, &frames, &error.thrown_type,
                   &error.thrown_at, &from_other_thread, &line, &error.cause, &is_explicit,
                   &error.detail) == 0) {
    return nullptr;
  }
  if (from_other_thread != 0) error.flags |= format::kThrownOnOtherThread;
  if (is_explicit != 0) error.flags |= format::kExplicitCause;
  error.type = session->intern_text(type, Priority::failure);
  error.message =
      session->writer.add_text(common::slice(message, 0, kMaxMessageBytes), Priority::failure);
  error.stack = add_stack(*session, frames, Priority::failure);
  return api()->build("I", session->writer.add(EntryKind::error, error, Priority::failure));
}

Object* add_site(Object* /*self*/, Object* arguments) {
  Object* frames = nullptr;
  if (api()->parse(arguments, "O", &frames) == 0) return nullptr;
  Session* session = current_session();
  return api()->build("I",
                      session == nullptr ? 0U : add_stack(*session, frames, Priority::routine));
}

Object* report(Object* /*self*/, Object* arguments) {
  Ref entry = 0;
  int fatal = 0;
  if (api()->parse(arguments, "Ip", &entry, &fatal) == 0) return nullptr;
  Session* session = current_session();
  if (session == nullptr || entry == 0) return none();
  record_living_raises();
  if (fatal != 0) {
    fail(*session, *reinterpret_cast<const format::Error*>(session->writer.entry(entry).data()));
  } else {
    session->writer.list_error(entry, false);
  }
  return none();
}

Object* may_ask(Object* /*self*/, Object* /*arguments*/) {
  return api()->build("i", session_for_question() != nullptr ? 1 : 0);
}

Object* ask(Object* /*self*/, Object* arguments) {
  Ref entry = 0;
  if (api()->parse(arguments, "I", &entry) == 0) return nullptr;
  Session* session = current_session();
  void* thread = api()->save_thread();
  const int answer = session == nullptr ? -1 : ask_about(*session, entry).release();
  api()->restore_thread(thread);
  return api()->build("i", answer);
}

Object* label_step(Object* /*self*/, Object* arguments) {
  long long step = 0;
  if (api()->parse(arguments, "L", &step) == 0) return nullptr;
  if (Session* session = current_session()) session->writer.label_step(step);
  return none();
}

Object* note_text(Object* arguments, Ref format::Interpreter::*place, Priority priority) {
  const char* text = nullptr;
  if (api()->parse(arguments, "y", &text) == 0) return nullptr;
  if (Session* session = current_session())
    record::shared(session->header().interpreter.*place)
        .store(session->intern_text(text, priority));
  return none();
}

Object* note_packages(Object* /*self*/, Object* arguments) {
  return note_text(arguments, &format::Interpreter::source_packages, Priority::routine);
}

Object* note_module(Object* /*self*/, Object* arguments) {
  return note_text(arguments, &format::Interpreter::failed_module, Priority::failure);
}

Object* note_shutdown(Object* /*self*/, Object* /*arguments*/) {
  stop_watching_raises();
  if (Session* session = current_or_presumed_session()) note_python_shutdown(*session);
  return none();
}

Object* resign(Object* /*self*/, Object* /*arguments*/) {
  return api()->build("i", resign_as_rank() ? 1 : 0);
}

Object* watch_worker(Object* /*self*/, Object* /*arguments*/) {
  note_main_thread();
  start_monitor_of_worker();
  return none();
}

// Python calls this with "start" and "stop" around each collection.
Object* time_collection(Object* /*self*/, Object* arguments) {
  static int64_t start = 0;
  const char* phase = nullptr;
  Object* details = nullptr;
  if (api()->parse(arguments, "sO", &phase, &details) == 0) return nullptr;
  if (std::string_view(phase) == "start") {
    start = common::now();
  } else if (start != 0) {
    note_pause(Pause::collection, std::exchange(start, 0), RANKTRACE_CALLER);
  }
  return none();
}

constexpr std::array<Method, 16> kMethods{{{"watch_worker", watch_worker},
                                           {"time_collection", time_collection},
                                           {"resign", resign},
                                           {"load", load},
                                           {"has_record", has_record},
                                           {"find_throw", find_throw},
                                           {"add_exception", add_exception},
                                           {"add_site", add_site},
                                           {"report", report},
                                           {"may_ask", may_ask},
                                           {"ask", ask},
                                           {"label_step", label_step},
                                           {"note_packages", note_packages},
                                           {"note_module", note_module},
                                           {"note_shutdown", note_shutdown},
                                           {nullptr, nullptr}}};

}  // namespace

const Method* native_methods() { return kMethods.data(); }

}  // namespace ranktrace::plugin::python
