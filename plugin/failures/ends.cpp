#include "plugin/failures/ends.h"

#include <cstdlib>

#include "common/process.h"
#include "plugin/binding/lookup.h"
#include "plugin/failures/failure.h"
#include "plugin/failures/signals.h"
#include "plugin/identity/process_facts.h"
#include "plugin/python/agent.h"
#include "record/live/live_folder.h"

namespace ranktrace::plugin {
namespace {

using record::Ending;
using record::shared;
namespace format = record::format;

constinit Real<void(int)> real_exit_at_once("_exit");
constinit Real<void(int)> real_quick_exit("quick_exit");

// The entry is reused, since a program may raise and catch SystemExit without end.
format::Error* exit_request_of(Session& session) {
  Ref& ref = session.header().exit_request;
  if (ref == 0) {
    shared(ref).store(session.writer.add(
        format::EntryKind::error, new_error(session, record::ErrorKind::exit), Priority::failure));
  }
  return session.writer.edit<format::Error>(ref);
}

// Without a watcher, nobody else would save or remove the record.
void put_record_away(Session& session) {
  const bool keep = session.failed || (session.header().features & format::kKeepWhenHealthy) != 0;
  if (keep && !record::save_record(session.record_path, session.save_folder)) return;
  const common::Path& root = process_facts().live_root;
  if (record::has_watcher(session.folder)) return;
  const common::File lock = record::lock_live_root(root);
  unlink(record::pid_link(root, getpid()).c_str());
  unlink(session.record_path.c_str());
  unlink(record::bell_path(session.folder).c_str());
  rmdir(session.folder.c_str());
}

void end_with_status(int status) {
  if (!is_own_process() || !is_watching_signals()) return;
  const common::KeepErrno keep;
  status &= 0xff;
  report_fault_being_handled();
  wait_for_failing_thread();

  // A worker's exit status is its parent's business.
  const bool fails_as_rank = status != 0 && direct_launch().has_value();
  Session* session = fails_as_rank ? session_for_failure() : current_session();
  if (session == nullptr || session->identity().role == record::Role::worker) return;
  format::End& end = session->header().end;
  if (end.how != Ending::none) return;
  end.time = common::now();
  end.code = status;
  shared(end.how).store(Ending::exit);

  if (!session->failed) {
    // After Python's shutdown this stack says nothing, and the one at SystemExit stands.
    if (end.shutdown_time == 0) note_exit_request(*session);
    const format::Error* request = status == 0 ? nullptr : exit_request_of(*session);
    if (request != nullptr) {
      format::Error error = *request;
      error.code = status;
      fail(*session, error);
    }
  }
  put_record_away(*session);
}

void mark_exec() {
  const record::LiveHeader header(record::pid_link(process_facts().live_root, getpid()));
  if (!header || !common::is_alive(getpid(), header->identity.start_ticks)) return;
  header->end.time = common::now();
  shared(header->end.how).store(Ending::exec);
}

}  // namespace

void prepare_exit_hooks() {
  real_exit_at_once.get();
  if (process_facts().enabled && has_launcher_variables()) mark_exec();
}

void watch_exit() {
  on_exit([](int status, void* /*unused*/) { end_with_status(status); }, nullptr);
}

void note_exit_request(Session& session) {
  const format::Error here = error_here(session, record::ErrorKind::exit);
  if (format::Error* request = exit_request_of(session)) *request = here;
}

bool resign_as_rank() {
  Session* session = current_session();
  if (session == nullptr) return true;
  if (session->writer.position() != 0) return false;
  session->header().end.time = common::now();
  shared(session->header().end.how).store(Ending::exec);
  return true;
}

void note_python_shutdown(Session& session) {
  shared(session.header().end.shutdown_time).store(common::now());
}

RANKTRACE_HOOK void hook_exit_at_once(int status) asm("_exit");
RANKTRACE_HOOK void hook_iso_exit_at_once(int status) asm("_Exit");
RANKTRACE_HOOK void hook_quick_exit(int status) asm("quick_exit");

void hook_exit_at_once(int status) {
  // Anybody else may be a signal handler, in which Python must not run.
  if (status != 0 && is_own_process() && python::is_interpreter_code(__builtin_return_address(0))) {
    python::before_leaving();
  }
  end_with_status(status);
  real_exit_at_once(status);
}

void hook_iso_exit_at_once(int status) { hook_exit_at_once(status); }

void hook_quick_exit(int status) {
  end_with_status(status);
  real_quick_exit(status);
}

}  // namespace ranktrace::plugin
