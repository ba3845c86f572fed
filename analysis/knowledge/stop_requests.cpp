#include "analysis/knowledge/stop_requests.h"

#include <algorithm>

#include "analysis/knowledge/errors.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/model/operations.h"
#include "common/timing.h"

namespace ranktrace::analysis {
namespace {

using Counts = std::unordered_map<uint64_t, uint64_t>;  // Of collectives, by group.

bool has_gone_on(const Record& rank) {
  const auto is_later_work = [&](const Operation& operation) {
    return operation.start_time > rank.stop.time && operation.parent == 0 &&
           operation.state == State::completed && is_communication(operation);
  };
  return static_cast<uint64_t>(std::ranges::count_if(rank.operations, is_later_work)) >
         format::kOperationsAfterStop;
}

bool is_way_of_leaving(const Error& error) {
  return error.kind == ErrorKind::exit || error.kind == ErrorKind::mpi_abort ||
         is_control_flow(error);
}

bool has_failed_by_itself(const Record& rank, const Counts& furthest, bool were_all_asked) {
  const Error* error = fatal_error(rank);
  if (error == nullptr || error->time < rank.stop.time || lost_its_peers(rank)) return false;
  if (is_way_of_leaving(*error)) {
    // A job may finish its step before it leaves, but then no rank is left in a collective.
    const auto is_behind = [&](const Group& group) {
      return group.collectives < furthest.at(group.id);
    };
    return error->code != 128 + rank.stop.signal && has_gone_on(rank) &&
           std::ranges::any_of(rank.groups, is_behind);
  }
  if (has_gone_on(rank)) return true;
  // Python runs a handler only once its native call has returned, and the handler may raise.
  if (were_all_asked && error->kind == ErrorKind::python_exception) return false;
  return error->time - rank.stop.time > timing::kStopAftermath &&
         departure_time(rank).value_or(INT64_MAX) > error->time;
}

bool has_left_on_request(const Record& rank) {
  const Error* error = fatal_error(rank);
  const auto departure = error == nullptr            ? departure_time(rank)
                         : is_way_of_leaving(*error) ? std::optional(error->time)
                                                     : std::nullopt;
  return departure && follows_stop_request(rank, *departure);
}

}  // namespace

void forget_survived_stop_requests(Job& job) {
  const auto was_asked = [](const Record& rank) { return rank.stop.time != 0; };
  if (std::ranges::none_of(job.ranks, was_asked)) return;
  const bool were_all_asked = std::ranges::all_of(job.ranks, was_asked);
  Counts furthest;
  for (const Record& rank : job.ranks) {
    for (const Group& group : rank.groups)
      furthest[group.id] = std::max(furthest[group.id], group.collectives);
  }
  for (Record& rank : job.ranks) {
    if (was_asked(rank) && has_failed_by_itself(rank, furthest, were_all_asked)) rank.stop = {};
  }
  // While some ranks leave on request, the others are only slower to.
  if (std::ranges::any_of(job.ranks, has_left_on_request)) return;
  for (Record& rank : job.ranks) {
    if (was_asked(rank) && rank.end.how != Ending::signal && has_gone_on(rank)) rank.stop = {};
  }
}

}  // namespace ranktrace::analysis
