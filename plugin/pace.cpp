#include "plugin/pace.h"

#include <algorithm>
#include <bit>

#include "common/spin_lock.h"
#include "common/timing.h"
#include "plugin/identity/process_facts.h"

namespace ranktrace::plugin {
namespace {

namespace format = record::format;
using record::shared;
constexpr auto kRelaxed = std::memory_order_relaxed;

// The table is a ring for each level, and each level gets half as many moments as the one below. So
// it holds the last seconds closely, and the last weeks roughly. The first moment stays for good.
constexpr size_t kLevels = 21;
constexpr size_t kSlotsOfLevel = 16;
using Table = std::array<format::Moment, 1 + kLevels * kSlotsOfLevel>;

common::SpinLock table_lock;
uint64_t moments_made = 0;
std::atomic<int64_t> next_moment_time = 0;

// Only the thread that makes most operations counts, since another may wait all day for a message.
// Threads that race here can only make the totals less exact.
struct {
  int32_t thread = 0;
  int32_t lead = 0;
  int64_t waited_until = 0;
} busiest;

bool is_busiest(int32_t thread) {
  constexpr int32_t kLongestLead = 16;
  const int32_t lead = shared(busiest.lead).load(kRelaxed);
  if (lead == 0) shared(busiest.thread).store(thread, kRelaxed);
  const bool is_same = shared(busiest.thread).load(kRelaxed) == thread;
  shared(busiest.lead).store(is_same ? std::min(lead + 1, kLongestLead) : lead - 1, kRelaxed);
  return is_same;
}

[[gnu::noinline]] void add_moment(Session& session, int64_t now) {
  if (!table_lock.try_take()) return;
  next_moment_time.store(now + timing::kCheckpointInterval, kRelaxed);
  format::Header& header = session.header();
  const auto milliseconds = [](int64_t& total) {
    return static_cast<uint32_t>(shared(total).load(kRelaxed) / common::kMillisecond);
  };
  format::Moment moment{now,
                        session.writer.position(),
                        shared(header.pace.waited).load(kRelaxed),
                        milliseconds(header.pace.collecting),
                        milliseconds(header.pace.loading),
                        static_cast<uint32_t>(shared(header.interpreter.steps.count).load())};
  moment.check = format::check_of(moment);
  if (auto* table = session.writer.table<Table>(header.pace.moments, format::EntryKind::moments)) {
    const uint64_t count = moments_made++;
    const size_t level = std::min<size_t>(std::countr_zero(count), kLevels - 1);
    (*table)[count == 0 ? 0 : 1 + level * kSlotsOfLevel + (count >> (level + 1)) % kSlotsOfLevel] =
        moment;
  }
  table_lock.give_back();
}

}  // namespace

void note_waiting(Session& session, int32_t thread, int64_t start, int64_t end) {
  if (!is_busiest(thread)) return;
  // Operations may overlap, as DDP's buckets do.
  const int64_t length = end - std::max(start, shared(busiest.waited_until).load(kRelaxed));
  if (length <= 0) return;
  shared(busiest.waited_until).store(end, kRelaxed);
  const auto total = shared(session.header().pace.waited);
  total.store(total.load(kRelaxed) + length, kRelaxed);
  note_moment(session, end);
}

void note_moment(Session& session, int64_t now) {
  if (now >= next_moment_time.load(kRelaxed)) add_moment(session, now);
}

void note_pause(Pause pause, int64_t start, Caller caller) {
  Session* session = current_session();
  // A collection holds up every thread, but one that loads ahead of time holds up none.
  if (session == nullptr || (pause == Pause::batch && thread_id() != session->identity().pid &&
                             thread_id() != shared(busiest.thread).load(kRelaxed)))
    return;
  format::Pace& pace = session->header().pace;
  const int64_t length = common::now() - start;
  shared(pause == Pause::batch ? pace.loading : pace.collecting).fetch_add(length, kRelaxed);
  // Python collects once more as it shuts down.
  if (length < timing::kNotablePause || session->header().end.shutdown_time != 0) return;
  shared(pause == Pause::batch ? pace.loader_site : pace.collection_site)
      .store(call_site(*session, caller, Priority::spare));
}

}  // namespace ranktrace::plugin
