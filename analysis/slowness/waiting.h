// For how long each rank has waited in operations, as a function of time. The rest of its time is
// its own work. Times are doubles, so that those of a damaged record cannot overflow.
#pragma once

#include <optional>
#include <vector>

#include "analysis/model/job.h"

namespace ranktrace::analysis {

struct Interval {
  double start = 0;
  double end = 0;

  [[nodiscard]] double length() const { return end - start; }
};

// The thread that made most of the rank's operations. Any other may wait all day, and hold up
// nothing.
int busiest_thread(const Record& rank);

// Whether the user's code called it on that thread or on a GPU, and it has ended.
bool is_on_timeline(const Operation& operation, int thread);

// The part of such an operation in which the rank did not get on. It may be empty.
Interval waiting_in(const Operation& operation);

class WaitingCurve {
 public:
  // `prefers_summary` saves the walk over the ring, if the record has a summary.
  WaitingCurve(const Record& rank, bool prefers_summary);

  // Only of the operations that ended from then on, by the rank's clock.
  static WaitingCurve of_ring(const Record& rank, double since);

  [[nodiscard]] const Record& rank() const { return *rank_; }
  [[nodiscard]] bool is_empty() const { return ends_.empty(); }
  [[nodiscard]] bool starts_with_job() const { return starts_with_job_; }

  // All times are on the job's axis, which is the rank's clock plus this.
  [[nodiscard]] double offset() const { return offset_; }
  void shift(double offset) { offset_ = offset; }

  [[nodiscard]] Interval span() const { return {ends_.front() + offset_, ends_.back() + offset_}; }
  [[nodiscard]] double waited_in(Interval interval) const {
    return until(interval.end) - until(interval.start);
  }

  // The moments within the interval at which an operation ended.
  [[nodiscard]] std::vector<double> ends_in(Interval interval) const;

  // The rank's totals at the last moment that is not later, or at its first.
  [[nodiscard]] format::Moment totals_at(double time) const;

  // True too if the job has no optimizer, and so no steps that are known.
  [[nodiscard]] bool spans_steps(Interval interval, int steps) const;

 private:
  struct Point {
    double time;
    double waited;
  };

  explicit WaitingCurve(const Record& rank) : rank_(&rank) {}
  void add_ring(double since);
  [[nodiscard]] double until(double time) const;

  const Record* rank_;
  std::vector<Point> points_;
  std::vector<double> ends_;
  double offset_ = 0;
  bool starts_with_job_ = false;
};

struct Waiting {
  std::vector<WaitingCurve> curves;  // Of the ranks that have made an operation.
  Interval span;                     // Which they all cover.
};

// Nothing unless two ranks have some time in common. Nodes are laid side by side by the ends of
// their first operations, which is as exact as this needs to be.
std::optional<Waiting> waiting_of(const Job& job);

}  // namespace ranktrace::analysis
