#include "plugin/failures/failure.h"

#include "common/hash.h"
#include "common/output.h"
#include "common/ownership.h"
#include "common/settings.h"
#include "common/timing.h"
#include "plugin/failures/cxx_runtime.h"
#include "plugin/failures/polling.h"
#include "plugin/failures/raw_report.h"
#include "plugin/identity/process_facts.h"
#include "plugin/monitor.h"
#include "plugin/python/handled.h"
#include "plugin/stacks/side_stack.h"
#include "plugin/stacks/stacks.h"
#include "plugin/stacks/unwind.h"
#include "record/live/live_folder.h"
#include "record/raw_memory.h"

namespace ranktrace::plugin {
namespace {

using record::ErrorKind;
using record::shared;
using record::format::EntryKind;
namespace format = record::format;
namespace setting = common::setting;

std::atomic<pid_t> failing_thread = 0;
std::array<char, size_t{256} << 10> reply_buffer;

// A saved record has no copy of the stack, and only a watcher could put frames in its place.
void keep_frames(Session& session, format::Error& error, const NativeFrames& frames) {
  const auto* raw = session.writer.edit<format::MachineState>(error.machine_state);
  if (raw == nullptr) return;
  const size_t head_size = sizeof *raw + raw->module_count * sizeof(Ref);
  const auto entry = session.writer.allocate(
      EntryKind::machine_state, head_size + frames.count * sizeof(uint64_t), Priority::failure);
  if (entry.ref == 0) return;
  std::memcpy(entry.bytes, raw, head_size);
  record::FramesInPlace in_place({entry.bytes, head_size + frames.count * sizeof(uint64_t)});
  for (size_t index = 0; index < frames.count; ++index) {
    const void* address = frames.addresses[index];
    const bool is_code = UnlockedModuleList().find(address).has_value();
    in_place.add(is_code ? reinterpret_cast<uintptr_t>(address) : 0, index != 0);
  }
  shared(error.machine_state).store(entry.ref);
}

}  // namespace

std::string_view print_watchers_report(const common::Path& folder, format::Header& rank) {
  if (!common::is_on(setting::kSymbolize)) return "symbolizing is off";
  const common::Path path = record::reply_path(folder, rank.identity.rank);
  common::File reply;
  const auto has_reply = [&] {
    if (!reply) reply = common::open_own(path.c_str(), O_RDONLY);
    return static_cast<bool>(reply);
  };
  shared(rank.reports_wanted).fetch_add(1);
  record::ring_bell(folder);
  common::wait_until(common::duration_of(setting::kReportSeconds),
                     [&] { return has_reply() || !record::has_watcher(folder); });
  if (!has_reply()) {
    return record::has_watcher(folder) ? "the watcher did not answer in time"
                                       : "the watcher is not running";
  }
  const size_t size = common::read_at(reply.descriptor(), reply_buffer, 0);
  common::write_on_new_line(STDERR_FILENO, {reply_buffer.data(), size});
  shared(rank.replies_printed).fetch_add(1);
  return {};
}

format::Error new_error(const Session& session, ErrorKind kind) {
  format::Error error{};
  error.kind = kind;
  error.time = common::now();
  error.position = session.writer.position();
  if (thread_id() != session.identity().pid) error.flags |= format::kOnWorkerThread;
  if (Polling::has_lasted()) error.flags |= format::kAfterPolling;
  return error;
}

format::Error error_here(Session& session, ErrorKind kind) {
  format::Error error = new_error(session, kind);
  error.stack = capture_stack(session, Priority::failure);
  const auto thrown = current_exception();
  error.cause = thrown ? cpp_exception_entry(session, *thrown) : python::handled_exception(session);
  return error;
}

void describe_thrown(Session& session, const Thrown& thrown, format::Error& error) {
  error.thrown_type = session.intern_text(mangled_name(thrown.type), Priority::failure);
  if (thrown.site != nullptr) error.thrown_at = thrown.site->stack;
  if (thrown.thread != thread_id()) error.flags |= format::kThrownOnOtherThread;
  const std::string_view message = message_of(thrown.object, thrown.type);
  error.message =
      session.writer.add_text(common::slice(message, 0, kMaxMessageBytes), Priority::failure);
}

Ref cpp_exception_entry(Session& session, const Thrown& thrown) {
  format::Error error = new_error(session, ErrorKind::cpp_exception);
  describe_thrown(session, thrown, error);
  return session.writer.add(EntryKind::error, error, Priority::failure);
}

Ref handled_exception(Session& session) {
  if (const Ref in_python = python::handled_exception(session)) return in_python;
  const auto thrown = current_exception();
  if (!thrown || thrown->site == nullptr) return 0;
  return session.interned.intern(common::mix(3, thrown->site), [&] {
    format::Error error = new_error(session, ErrorKind::cpp_exception);
    error.thrown_type = thrown->site->type;
    error.thrown_at = thrown->site->stack;
    return session.writer.add(EntryKind::error, error, Priority::routine);
  });
}

void fail_here(Session& session, ErrorKind kind, int code) {
  on_side_stack(
      [&] {
        format::Error error = error_here(session, kind);
        error.code = code;
        fail(session, error);
      },
      Signals::open);
}

void fail(Session& session, format::Error error, const ucontext_t* context) {
  const common::KeepErrno keep;
  error.flags |= format::kFatal;
  const Ref entry = session.writer.add(EntryKind::error, error, Priority::failure);
  session.writer.list_error(entry, true);
  if (session.failed.exchange(true) || session.identity().role != record::Role::rank) {
    return wait_for_failing_thread();
  }

  failing_thread.store(thread_id());
  // A check on a GPU may have found the NaN at which the job fails.
  if (shared(session.header().gpu.poll_time).load() != 0) run_monitor_now(timing::kMonitorPass);
  const std::string_view trouble = print_watchers_report(session.folder, session.header());
  if (!trouble.empty()) {
    NativeFrames at_signal;
    if (context != nullptr) capture_native_in_child(*context, at_signal);
    if (entry != 0) keep_frames(session, *session.writer.edit<format::Error>(entry), at_signal);
    const bool saved = record::save_records(session.folder, session.save_folder);
    print_raw_report(session, error, at_signal, trouble,
                     saved ? session.save_folder : session.folder);
  }
  shared(session.header().reports_printed).fetch_add(1);
  common::wait_until_read(STDERR_FILENO);
  failing_thread.store(0);
}

void wait_for_failing_thread() {
  const auto is_free = [] {
    const pid_t failing = failing_thread.load();
    return failing == 0 || failing == thread_id() || current_session() == nullptr;
  };
  if (!is_free()) {
    common::wait_until(common::duration_of(setting::kReportSeconds) + timing::kOwnReportMargin,
                       is_free);
  }
}

}  // namespace ranktrace::plugin
