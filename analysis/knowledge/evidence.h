// What one record says about its rank, and whether an event there is a cause or a symptom.
#pragma once

#include <map>
#include <optional>

#include "analysis/model/job.h"

namespace ranktrace::analysis {

enum class Fate {
  running,  // At the time of the copy.
  finished,
  failed,    // By an error or a non-zero status.
  stopped,   // By SIGTERM, SIGINT or SIGHUP, or by its launcher's SIGKILL.
  vanished,  // Dead, without a mark of any kind.
};

Fate fate_of(const Record& rank);
std::string_view name_of(Fate fate);

inline bool ended_badly(const Record& rank) { return fate_of(rank) > Fate::finished; }

bool has_failed_rank(const Job& job);
bool has_finished(const Job& job);

// The error that first reached the user's code.
const Error* fatal_error(const Record& rank);

// For the name of an exception's type.
bool is_transport_type(std::string_view type);

// A broken connection, a timeout or an abort inside the transport.
bool is_communication_error(const Error& error);

// The innermost exception that `error` was raised from, ignoring those that only steer a program.
const Error* root_exception(const Error& error);
bool is_control_flow(const Error& error);

// Whether the rank was told to stop shortly before `time`.
bool follows_stop_request(const Record& rank, int64_t time);

// Whether the rank's latest communication broke down.
bool lost_its_peers(const Record& rank);

// Whether a peer, the transport or a request to stop explains the error.
bool is_symptom(const Record& rank, const Error& error);

// Neither a wait nor clean-up.
bool is_communication(const Operation& operation);

// The latest one that the user's code called; null if there is none.
const Operation* last_operation(const Record& rank);

// The same, leaving out waits and clean-up.
const Operation* last_communication(const Record& rank);

// The operation that the rank is waiting for, or that failed under it.
const Operation* open_operation(const Record& rank);

// A transport that is given absent storage faults or hangs later, often on a thread of its own.
const Operation* unfinished_without_storage(const Record& rank);

// Whether the operation cannot end without `other`, going by that rank's own record.
bool waits_for(const Record& rank, const Operation& operation, const Record& other);

// Whether the rank has begun its part of the collective, going by its count.
bool has_made(const Record& rank, const Operation& operation);

// Whether `other` has completed its part of the collective.
bool has_completed(const Record& other, const Operation& operation);

// When the rank began to leave on its own: by finalizing, or by exiting.
std::optional<int64_t> departure_time(const Record& rank);

// The same, unless an error, a broken connection or a request to stop made it leave.
std::optional<int64_t> free_departure(const Record& rank);

// Whether it has only destroyed torch's default group, and may go on to make another.
bool may_come_back(const Record& rank);

// A rank waits where it called the wait, not where it posted the request.
const Operation& place_of_wait(const Record& rank, const Operation& open);

// Whether no member can finish the collective before all have begun it.
bool synchronizes(const Operation& operation, const Group& group);

inline bool has_same_number(const Operation& left, const Operation& right) {
  return left.group == right.group && left.channel() == right.channel() &&
         left.sequence == right.sequence;
}

// Equal across ranks for one place, since addresses are those in the files.
std::string key_of(const Stack* stack);

// When the rank ended, or else when its record was copied.
int64_t last_seen_time(const Record& rank);

using RanksByNode = std::map<uint64_t, std::vector<const Record*>>;

template <typename Accept>
RanksByNode ranks_by_node(const Job& job, Accept accept) {
  RanksByNode nodes;
  for (const Record& rank : job.ranks) {
    if (accept(rank)) nodes[rank.identity.node].push_back(&rank);
  }
  return nodes;
}

// Monotonic clocks can only be compared on one node.
inline bool share_clock(const Record& left, const Record& right) {
  return left.identity.node == right.identity.node;
}

}  // namespace ranktrace::analysis
