// What carries the messages of one job's watchers, as one node sees it. It keeps the latest of
// each kind, so a reader may miss some. Any call may fail, and a write may show only after a while.
#pragma once

#include "watcher/nodes/coordinator/actions.h"
#include "watcher/nodes/coordinator/events.h"

namespace ranktrace::watcher::nodes {

class Exchange {
 public:
  virtual ~Exchange() = default;

  // Reads give nothing if they fail, and never a message that is malformed or out of range.
  virtual std::optional<Round> read_round() = 0;
  virtual std::optional<News> read_news() = 0;
  virtual std::optional<std::vector<Attendance>> read_attendance() = 0;
  virtual std::optional<bool> has_other_node() = 0;

  // True for at most one node and call, whatever the delays.
  virtual bool claim_term(uint32_t term) = 0;

  // These return false if they fail.
  virtual bool write_round(const Round& round) = 0;
  virtual bool attend(const Attendance& attendance) = 0;
  virtual bool raise(Alarm alarm) = 0;

  virtual void clear_alarms() = 0;

  // Shows that the job still runs, to whatever removes the remains of old ones.
  virtual void keep_alive() = 0;

  // From now on, a node that starts belongs to the next attempt.
  virtual void close() = 0;
};

// Returns the result that the coordinator is to be told, if the request has one.
std::optional<Event> perform(Exchange& exchange, const Request& request);

}  // namespace ranktrace::watcher::nodes
