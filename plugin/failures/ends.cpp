#include "plugin/failures/ends.h"

#include <csignal>
#include <cstdlib>

#include "plugin/binding/lookup.h"
#include "plugin/failures/failure.h"
#include "plugin/failures/signals.h"
#include "plugin/failures/starter.h"
#include "plugin/identity/process_facts.h"
#include "plugin/identity/wrappers.h"
#include "plugin/python/agent.h"
#include "plugin/stacks/loaded_modules.h"
#include "plugin/stacks/side_stack.h"
#include "record/live/presumed_records.h"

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

bool have_all_ended_well(const common::Path& folder) {
  bool all_have = true;
  record::for_each_rank(folder, [&](const record::LiveHeader& rank) {
    all_have = all_have && rank && rank->end.how == Ending::exit && rank->end.code == 0;
  });
  return all_have;
}

// Without a watcher, nobody else would save or remove the records. A rank that leaves early may yet
// prove to be the culprit, so they all stay until the last has ended well.
void put_record_away(Session& session) {
  const bool keeps_healthy = (session.header().features & format::kKeepWhenHealthy) != 0;
  // The watcher may have met other nodes since the rank began.
  if (const common::Path met = record::read_link(record::shared_link(session.folder)); !met.empty())
    session.save_folder = met;
  if (session.failed || keeps_healthy)
    record::save_record(session.record_path, session.save_folder);
  if (record::has_watcher(session.folder)) return;

  const common::Path& root = process_facts().live_root;
  const common::File lock = record::lock_live_root(root);
  unlink(record::pid_link(root, getpid()).c_str());
  if (!have_all_ended_well(session.folder) ||
      (keeps_healthy && !record::save_records(session.folder, session.save_folder)))
    return;
  common::for_each_name(session.folder.c_str(), [&](std::string_view name) {
    unlink(common::Path::of(session.folder, '/', name).c_str());
  });
  rmdir(session.folder.c_str());
}

void leave_presumed_record(const Session& session) {
  record::ring_bell(session.folder);
  const common::File lock = record::lock_live_root(process_facts().live_root);
  unlink(record::pid_link(process_facts().live_root, getpid()).c_str());
  if (lock) record::remove_if_abandoned(session.folder);
}

// Ray ends a worker from within and with status 1, after a good run too. That is a request to stop.
bool is_dismissal(Session& session, const void* caller) {
  format::Header& header = session.header();
  if ((header.features & format::kPooled) == 0 || session.failed) return false;
  const auto module = caller == nullptr ? std::nullopt : UnlockedModuleList().find(caller);
  if (header.stop.time == 0 && module && common::base_name(module->name).starts_with("_raylet"))
    header.stop = {common::now(), SIGTERM, header.identity.launcher_pid};
  return header.stop.time != 0 && header.stop.sender == header.identity.launcher_pid;
}

void mark_exit(int status, const void* caller) {
  // A worker's exit status is its parent's business.
  const bool fails_as_rank =
      status != 0 && (current_or_presumed_session() != nullptr || direct_launch().has_value());
  Session* session = fails_as_rank ? session_for_failure() : current_or_presumed_session();
  if (session == nullptr || session->identity().role == record::Role::worker) return;
  format::End& end = session->header().end;
  if (end.how != Ending::none) return;
  end.time = common::now();
  if (status != 0 && is_dismissal(*session, caller)) {
    end.code = SIGTERM;
    return shared(end.how).store(Ending::signal);
  }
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
  if (session->identity().role == record::Role::rank) put_record_away(*session);
}

void end_process(int status, const void* caller) {
  if (status != 0) pass_failure_to_child();
  if (is_watching_signals()) mark_exit(status, caller);
  forget_being_wrapper();
  if (const Session* presumed = presumed_session()) leave_presumed_record(*presumed);
  release_presumed_children();
}

void end_with_status(int status, const void* caller = nullptr) {
  if (!is_own_process() || !(is_watching_signals() || expects_presumed_children())) return;
  const common::KeepErrno keep;
  report_fault_being_handled();
  wait_for_failing_thread();
  on_side_stack([&] { end_process(status & 0xff, caller); }, Signals::open);
}

void exit_at_once(int status, const void* caller) {
  // Anybody else may be a signal handler, in which Python must not run.
  if (status != 0 && is_own_process() && python::is_interpreter_code(caller))
    python::before_leaving();
  end_with_status(status, caller);
  real_exit_at_once(status);
}

// A sanitizer leaves by a system call of its own, with nothing else to show that it has.
void on_sanitizer_death() {
  if (!is_own_process() || !is_watching_signals()) return;
  Session* session = nullptr;
  on_side_stack([&] { session = session_for_failure(); });
  if (session != nullptr && !session->failed) fail_here(*session, record::ErrorKind::sanitizer, 0);
}

}  // namespace

void prepare_exit_hooks() {
  real_exit_at_once.get();
  if (!process_facts().enabled) return;
  // There is room for one callback, and one that the job sets later takes the place of ours. GCC's
  // sanitizer of undefined behaviour has its own beside that of the others.
  constexpr const char* kSetCallback = "__sanitizer_set_death_callback";
  void* first = global_symbol(kSetCallback);
  const auto second = first == nullptr ? std::nullopt : module_named("libubsan");
  for (void* found : {first, second ? symbol_in(second->name.data(), kSetCallback) : nullptr}) {
    if (void (*set_callback)(void (*)()) = nullptr; bind(set_callback, found))
      set_callback(on_sanitizer_death);
  }
}

void watch_exit() {
  on_exit([](int status, void* /*unused*/) { end_with_status(status); }, nullptr);
}

void note_exit_request(Session& session) {
  const format::Error here = error_here(session, record::ErrorKind::exit);
  if (format::Error* request = exit_request_of(session)) *request = here;
}

void note_python_shutdown(Session& session) {
  shared(session.header().end.shutdown_time).store(common::now());
}

RANKTRACE_HOOK void hook_exit_at_once(int status) asm("_exit");
RANKTRACE_HOOK void hook_iso_exit_at_once(int status) asm("_Exit");
RANKTRACE_HOOK void hook_quick_exit(int status) asm("quick_exit");

void hook_exit_at_once(int status) { exit_at_once(status, __builtin_return_address(0)); }

void hook_iso_exit_at_once(int status) { exit_at_once(status, __builtin_return_address(0)); }

void hook_quick_exit(int status) {
  end_with_status(status);
  real_quick_exit(status);
}

}  // namespace ranktrace::plugin
