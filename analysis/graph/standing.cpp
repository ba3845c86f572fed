#include "analysis/graph/standing.h"

#include <algorithm>
#include <span>

#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/gpu_evidence.h"
#include "common/gpu_errors.h"
#include "common/text.h"

namespace ranktrace::analysis {
namespace {

using Operations = std::span<const Operation>;

Operations made_by(const Record& rank, int64_t moment) {
  Operations operations = rank.operations;
  while (!operations.empty() && operations.back().start_time > moment) {
    operations = operations.first(operations.size() - 1);
  }
  return operations;
}

int64_t quiet_time(Operations operations, int64_t moment) {
  int64_t latest = 0;
  for (const Operation& operation : operations) {
    latest = std::max(
        {latest, operation.start_time, operation.end_time < moment ? operation.end_time : 0});
  }
  return moment - latest;
}

// The thread that makes the operations, unless it is a pool's and has nothing to show.
const Snapshot* current_snapshot(const Record& rank, Operations operations) {
  const uint64_t position = operations.empty() ? 0 : operations.back().number;
  const auto is_current = [&](const Snapshot& each) {
    return each.time != 0 && each.position == position;
  };
  const Snapshot& main = rank.snapshots[format::kOfMainThread];
  const Snapshot& operating = rank.snapshots[format::kOfOperatingThread];
  if (is_current(operating) && (operating.stack || !main.stack)) return &operating;
  return is_current(main) ? &main : nullptr;
}

// DDP waits for its buckets by a future, within the call that made them.
bool shows_wait_for(const Snapshot& snapshot, const Operation& operation) {
  if (!snapshot.stack || snapshot.stack->python.empty() || !operation.site) return false;
  const auto& now = snapshot.stack->python;
  const auto& then = operation.site->python;
  if (now.front().source.path.ends_with("/torch/futures/__init__.py")) return true;
  return now.size() == then.size() && now.front().function == then.front().function &&
         std::equal(now.begin() + 1, now.end(), then.begin() + 1,
                    [](const auto& left, const auto& right) {
                      return left.line == right.line && left.function == right.function;
                    });
}

Stance stance_in(const Standing& standing, const Operation& operation) {
  const bool is_non_blocking = (operation.tag.flags & format::kNonBlocking) != 0;
  if (operation.runtime == Runtime::mpi) {
    if (!is_non_blocking) return Stance::blocked;
    return operation.state == State::posted ? Stance::outside : Stance::pending;
  }
  if (is_non_blocking && operation.state != State::started) return Stance::pending;
  const Error* fatal = fatal_error(*standing.rank);
  if (operation.runtime == Runtime::nccl || operation.state <= State::started ||
      operation.state == State::awaited || operation.channel() == record::Channel::setup ||
      (operation.tag.flags & format::kWaitedFor) != 0 ||
      (standing.snapshot != nullptr && shows_wait_for(*standing.snapshot, operation))) {
    return Stance::blocked;
  }
  if (operation.state == State::failed && fatal != nullptr && is_communication_error(*fatal)) {
    return Stance::blocked;
  }
  const bool sees_waits = !standing.rank->has(format::kTorchFallback);
  return sees_waits && standing.snapshot != nullptr ? Stance::outside : Stance::pending;
}

bool has_one_thread(const Standing& standing, Operations operations) {
  const Operation& own = *standing.operation;
  if (std::any_of(operations.begin(), operations.end(),
                  [&](const Operation& other) { return other.thread != own.thread; })) {
    return false;
  }
  if (!own.site || own.site->python.empty()) {
    return own.runtime == Runtime::mpi && !standing.rank->has(format::kMpiThreadMultiple);
  }
  return standing.snapshot != nullptr && !standing.snapshot->has(format::kHasOtherPythonThreads);
}

bool has_timed_out(const Record& rank) {
  const Error* fatal = fatal_error(rank);
  if (fatal == nullptr || follows_stop_request(rank, fatal->time)) return false;
  for (const Error* link = fatal; link != nullptr; link = link->cause.get()) {
    for (const std::string_view phrase : {"imed out", "imeout", "monitoredBarrier"}) {
      if (common::contains(link->message, phrase)) return true;
    }
  }
  const Error* call = rank.gpu.last_failure.get();
  return lost_nccl_peers(rank) ? call->code == common::kNcclTimeout : gave_up_on_nccl(rank, *fatal);
}

bool is_gone(const Record& rank, int64_t moment) {
  const auto departure = departure_time(rank);
  return (departure && *departure < moment && !may_come_back(rank)) ||
         (fate_of(rank) != Fate::running && last_seen_time(rank) < moment);
}

}  // namespace

std::optional<int64_t> trouble_time(const Record& rank) {
  if (!ended_badly(rank)) return std::nullopt;
  int64_t time = last_seen_time(rank);
  if (follows_stop_request(rank, time)) time = rank.stop.time;
  if (const Error* fatal = fatal_error(rank)) time = std::min(time, fatal->time);
  const Operation* open = open_operation(rank);
  if (open != nullptr && open->state == State::failed) time = std::min(time, open->end_time);
  return time;
}

bool is_open_at(const Operation& operation, int64_t moment) {
  if (operation.start_time > moment || operation.state > State::failed) return false;
  return operation.state < State::completed || operation.end_time >= moment;
}

Standing standing_at(const Record& rank, int64_t moment, std::vector<const Operation*>& awaited) {
  const Operations operations = made_by(rank, moment);
  const int64_t stopped = rank.stopped_time;
  Standing standing{.rank = &rank,
                    .quiet_time = quiet_time(operations, moment),
                    .snapshot = current_snapshot(rank, operations),
                    .is_stopped = stopped != 0 && stopped <= moment};
  std::vector<const Operation*> pending;
  bool is_in_wait = false;
  for (const Operation& operation : operations) {
    if (operation.parent != 0) continue;
    const bool is_open = is_open_at(operation, moment);
    is_in_wait = is_in_wait || (is_open && operation.tag.kind == OperationKind::wait);
    if (!is_communication(operation)) continue;
    standing.operation = &operation;
    const Stance stance = is_open ? stance_in(standing, operation) : Stance::outside;
    if (stance != Stance::outside)
      (stance == Stance::blocked ? awaited : pending).push_back(&operation);
  }
  if (is_gone(rank, moment)) {
    awaited.clear();
    standing.stance = Stance::gone;
    return standing;
  }
  // Freeing a communicator may wait for its members, and so may an MPI_Wait on unknown requests.
  const bool is_in_other_call = !operations.empty() && !is_communication(operations.back()) &&
                                operations.back().state == State::started;
  standing.stance = !awaited.empty() || is_in_wait         ? Stance::blocked
                    : !pending.empty() || is_in_other_call ? Stance::pending
                                                           : Stance::outside;
  if (!standing.waits()) return standing;
  if (awaited.empty()) awaited = std::move(pending);
  standing.operation = awaited.empty() ? &operations.back() : awaited.front();
  standing.has_one_thread = has_one_thread(standing, operations);
  standing.has_timed_out = has_timed_out(rank);
  return standing;
}

}  // namespace ranktrace::analysis
