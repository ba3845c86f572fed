#include "collectives/nccl/pace.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "collectives/nccl/aborts.h"
#include "collectives/nccl/graph_marks.h"
#include "collectives/nccl/starts.h"
#include "common/hash.h"
#include "common/timing.h"
#include "plugin/pace.h"

namespace ranktrace::collectives::nccl {
namespace {

namespace format = record::format;
using plugin::Session;
using record::shared;

// The table is a ring for each level, and each level gets half as many checkpoints as the one
// below. So it holds the last seconds closely, and the last minutes or hours roughly.
constexpr size_t kLevels = 10;
constexpr size_t kSlotsOfLevel = 48;
using Table = std::array<format::Checkpoint, kLevels * kSlotsOfLevel>;

enum Counter : uint64_t { kWaited = 40, kLastCheckpoint };

// In milliseconds.
struct Totals {
  int64_t last_look = 0;
  uint32_t in_operations = 0;
  uint32_t computing = 0;
};

Totals totals;
uint64_t checkpoints_made = 0;
std::array<uint64_t, kLevels> checkpoints_of_level;

uint64_t* counter_of(Session& session, Counter counter, uint64_t group) {
  return session.counters.claim(common::mix(counter, group));
}

// The operation that the user called, if no member can finish it before all have begun it.
const format::Operation* as_meeting(uint64_t number) {
  using Kind = record::OperationKind;
  const format::Operation* operation = find_outermost(number);
  if (operation == nullptr || operation->sequence == 0) return nullptr;
  const Kind kind = operation->tag.kind;
  return kind == Kind::all_reduce || kind == Kind::all_gather || kind == Kind::reduce_scatter ||
                 kind == Kind::all_to_all || kind == Kind::barrier
             ? operation
             : nullptr;
}

format::Checkpoint* next_slot(Session& session) {
  auto* table = session.writer.table<Table>(session.header().progress.checkpoints,
                                            format::EntryKind::checkpoints);
  // By a hash, so that no group of several that take turns stays on the lowest level.
  const uint64_t chance = common::mix(0, ++checkpoints_made) >> 32;
  const size_t level = std::min<size_t>(std::countr_zero(chance), kLevels - 1);
  return table == nullptr
             ? nullptr
             : &(*table)[level * kSlotsOfLevel + checkpoints_of_level[level]++ % kSlotsOfLevel];
}

void count_time(Session& session, std::span<const cuda::Front> fronts, uint32_t elapsed) {
  std::array<uint64_t, 8> groups{};
  size_t group_count = 0;
  bool is_inside = false;
  for (const cuda::Front& event : fronts) {
    const cuda::Front front = read_marks(event);
    if (front.advance == note_start) continue;
    is_inside = true;
    const format::Operation* meeting = as_meeting(front.operation);
    if (meeting == nullptr || group_count == groups.size() ||
        std::find(groups.begin(), groups.end(), meeting->group) != groups.end())
      continue;
    groups[group_count++] = meeting->group;
    if (uint64_t* waited = counter_of(session, kWaited, meeting->group)) *waited += elapsed;
  }
  if (is_inside) {
    totals.in_operations += elapsed;
    shared(session.header().pace.waited).fetch_add(elapsed * common::kMillisecond);
  } else if (!fronts.empty() || shared(session.header().watch.cuda_calls).load() != 0) {
    totals.computing += elapsed;
  }
}

}  // namespace

void note_end_on_gpu(uint64_t operation) {
  Session& session = *plugin::current_session();
  const int64_t now = common::now();
  plugin::note_moment(session, now);
  const format::Operation* meeting = as_meeting(operation);
  if (meeting == nullptr) return;
  uint64_t* last = counter_of(session, kLastCheckpoint, meeting->group);
  const uint64_t* waited = counter_of(session, kWaited, meeting->group);
  if (last == nullptr || waited == nullptr ||
      now - static_cast<int64_t>(*last) < timing::kCheckpointInterval)
    return;
  *last = now;
  format::Checkpoint checkpoint{.group = meeting->group,
                                .sequence = meeting->sequence,
                                .time = now,
                                .in_group = static_cast<uint32_t>(*waited),
                                .elsewhere = totals.in_operations - static_cast<uint32_t>(*waited),
                                .computing = totals.computing,
                                .name = meeting->name,
                                .site = meeting->site};
  checkpoint.check = format::check_of(checkpoint);
  if (format::Checkpoint* slot = next_slot(session)) *slot = checkpoint;
}

void observe_streams(std::span<const cuda::Front> fronts) {
  Session& session = *plugin::current_session();
  const int64_t now = common::now() / common::kMillisecond;
  // After a sleep or a stop, this look says nothing about most of the time since the last.
  const int64_t elapsed = std::min<int64_t>(now - std::exchange(totals.last_look, now),
                                            timing::as_milliseconds(timing::kMonitorPass));
  count_time(session, fronts, static_cast<uint32_t>(elapsed));
  if (!is_in_aftermath_of_abort()) {
    shared(session.header().progress.oldest_unfinished)
        .store(fronts.empty() ? 0 : fronts.front().operation);
  }
}

}  // namespace ranktrace::collectives::nccl
