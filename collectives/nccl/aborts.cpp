#include "collectives/nccl/aborts.h"

#include "common/timing.h"
#include "cuda/completion.h"
#include "plugin/failures/failure.h"
#include "plugin/failures/polling.h"
#include "plugin/identity/process_facts.h"

namespace ranktrace::collectives::nccl {
namespace {

namespace format = record::format;
using record::shared;
using record::State;

std::atomic<int64_t> last_abort_time = 0;

bool is_recent(int64_t abort_time) {
  format::GpuProgress& progress = plugin::current_session()->header().progress;
  return abort_time > shared(progress.birth_time).load() &&
         common::now() - abort_time < timing::kAbortAftermath;
}

// Leaving aborts whatever is left, from any thread. But it may first wait for the last collectives,
// and time out. A rank that leaves because of an exception has a cause of its own.
bool is_dropped_on_leaving(const plugin::Session& session, const format::Operation& work,
                           int64_t now) {
  const format::Operation* last = find_outermost(session.writer.position());
  return last != nullptr && last->tag.kind == record::OperationKind::finalize &&
         (last->handling != 0 || now - last->start_time < timing::kSettledWait ||
          work.tag.channel() != record::Channel::collective);
}

// A receive may have been posted just in case, and a host that is far ahead of its GPU may abort
// because of an error of its own. Neither has waited for anything.
bool was_awaited(plugin::Session& session, const format::Operation& work, int64_t now) {
  if (plugin::Polling::has_lasted()) return true;
  if (work.tag.channel() > record::Channel::collective) return false;
  if (work.thread != plugin::thread_id()) return true;
  return work.start_on_gpu == record::Start::seen &&
         now - work.gpu_start_time >= timing::kSettledWait &&
         plugin::handled_exception(session) == 0;
}

// With `is_sure`, the rank's word counts for the work of any group.
void note_abort(const Group* group, bool is_sure) {
  plugin::Session* session = plugin::current_session();
  if (session == nullptr) return;
  cuda::settle();
  const int64_t now = common::now();
  bool has_work = false;
  bool has_waited = false;
  for (format::Operation& work : session->writer.operations()) {
    if (work.runtime != record::Runtime::nccl || shared(work.number).load() == 0 ||
        shared(work.state).load() >= State::completed ||
        !(is_sure || (group != nullptr && work.group == group->id)))
      continue;
    has_work = true;
    has_waited = has_waited || (now - work.start_time >= timing::kSettledWait &&
                                !is_dropped_on_leaving(*session, work, now) &&
                                (is_sure || was_awaited(*session, work, now)));
  }
  if (has_work) last_abort_time.store(now);
  int64_t& give_up_time = session->header().progress.give_up_time;
  if (has_waited && !is_recent(shared(give_up_time).load())) {
    shared(session->header().failed_operations).fetch_add(1);
    shared(give_up_time).store(now);
  }
}

}  // namespace

void give_up_work(const Group* group) {
  note_abort(group, false);
  fail_pending_work(group);
}

void note_torch_gives_up() { note_abort(nullptr, true); }

bool is_in_aftermath_of_abort() { return is_recent(last_abort_time.load()); }

}  // namespace ranktrace::collectives::nccl
