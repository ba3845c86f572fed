// Plays a job of pipelines and their replicas with given amounts of work, and makes its records.
// It shares no code with the replay that it tests.
#pragma once

#include <functional>
#include <map>
#include <utility>

#include "tests/unit/analysis/job_builder.h"

namespace ranktrace::analysis {

struct TimedPlan {
  struct Work {
    double milliseconds = 20;
    double collecting = 0;  // Besides that, as is the next.
    double loading = 0;
  };

  int replicas = 4;
  int stages = 1;
  int steps = 30;
  int microbatches = 1;
  int ranks_of_node = 100;
  size_t ring = SIZE_MAX;
  bool has_optimizer = false;
  OperationKind collective = OperationKind::all_reduce;  // Ends each step. A root is replica 0.
  std::function<Work(int rank, int step)> work = [](int, int) { return Work{}; };
  std::function<double(int step)> transfer = [](int) { return 0.5; };

  [[nodiscard]] int size() const { return replicas * stages; }
};

class TimedJob {
 public:
  explicit TimedJob(TimedPlan plan) : plan_(std::move(plan)), ranks_(plan_.size()) {
    job_.world_size = plan_.size();
    for (int rank = 0; rank < plan_.size(); ++rank) {
      Record& record = job_.ranks.emplace_back();
      record.identity = {.node = static_cast<uint64_t>(rank / plan_.ranks_of_node),
                         .rank = rank,
                         .world_size = plan_.size()};
      record.groups = {{.id = kWorld,
                        .members = {{{0, plan_.size(), 1}}},
                        .size = plan_.size(),
                        .own_rank = rank},
                       {.id = group_of(rank),
                        .members = {{{rank % plan_.stages, plan_.replicas, plan_.stages}}},
                        .size = plan_.replicas,
                        .own_rank = rank / plan_.stages}};
      add(rank, {.kind = OperationKind::init}, kWorld, 0);
    }
    for (int step = 0; step < plan_.steps; ++step) {
      for (int replica = 0; replica < plan_.replicas; ++replica) {
        pass(replica, step, 1);
        if (plan_.stages > 1) pass(replica, step, -1);
      }
      for (int stage = 0; stage < plan_.stages; ++stage)
        meet(stage, plan_.stages, plan_.collective, plan_.transfer(step));
      if (plan_.stages > 1) meet(0, 1, OperationKind::barrier, 0.5);
      for (Record& rank : job_.ranks) rank.interpreter.steps.count += plan_.has_optimizer ? 1 : 0;
    }
    meet(0, 1, OperationKind::barrier, 0.5);
    for (Record& rank : job_.ranks) {
      rank.copy_time = rank.operations.back().end_time;
      rank.operations.erase(rank.operations.begin(),
                            rank.operations.end() - static_cast<ptrdiff_t>(std::min(
                                                        plan_.ring, rank.operations.size())));
    }
  }

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] double milliseconds() const { return ranks_.front().clock; }

 private:
  static constexpr uint64_t kWorld = 1;

  struct Totals {
    double clock = 0;
    double waited = 0;
    double collecting = 0;
    double loading = 0;
    std::map<std::tuple<uint64_t, Channel, int>, uint64_t> sequences;
  };

  [[nodiscard]] uint64_t group_of(int rank) const { return 2 + rank % plan_.stages; }

  // Each node's clock is an hour ahead of the last.
  [[nodiscard]] int64_t time_on(int rank, double milliseconds) const {
    return static_cast<int64_t>(milliseconds * 1e6) +
           (1 + rank / plan_.ranks_of_node) * 60 * timing::kMinute;
  }

  void add(int rank, format::Tag tag, uint64_t group, double end) {
    Totals& own = ranks_[rank];
    Record& record = job_.ranks[rank];
    const bool is_message = tag.kind == OperationKind::send || tag.kind == OperationKind::receive;
    const uint64_t sequence = ++own.sequences[{group, tag.channel(), is_message ? tag.peer : 0}];
    tag.send = tag.receive = {8, 4, Element::floating, record::Storage::present};
    if (tag.channel() == Channel::collective) ++record.groups[group == kWorld ? 0 : 1].collectives;
    record.operations.push_back({.number = ++record.operation_count,
                                 .group = group,
                                 .sequence = sequence,
                                 .start_time = time_on(rank, own.clock),
                                 .end_time = time_on(rank, end),
                                 .tag = tag,
                                 .name = std::string(name_of(tag.kind)),
                                 .collecting = static_cast<uint32_t>(own.collecting * 1e6 / 1024),
                                 .loading = static_cast<uint32_t>(own.loading * 1e6 / 1024)});
    own.waited += end - own.clock;
    own.clock = end;
    auto& moments = record.pace.moments;
    if (moments.empty() ||
        time_on(rank, end) - moments.back().time >= timing::kCheckpointInterval) {
      moments.push_back({time_on(rank, end), record.operation_count,
                         static_cast<int64_t>(own.waited * 1e6),
                         static_cast<uint32_t>(own.collecting), static_cast<uint32_t>(own.loading),
                         static_cast<uint32_t>(record.interpreter.steps.count)});
    }
  }

  // All microbatches go down the pipeline, and then all come back.
  void pass(int replica, int step, int direction) {
    std::vector<double> sent(plan_.microbatches);
    for (int place = 0; place < plan_.stages; ++place) {
      const int rank = replica * plan_.stages + (direction > 0 ? place : plan_.stages - 1 - place);
      Totals& own = ranks_[rank];
      const TimedPlan::Work work = plan_.work(rank, step);
      for (double& time : sent) {
        if (place > 0)
          add(rank, {.peer = rank - direction, .kind = OperationKind::receive}, kWorld,
              std::max(own.clock, time));
        own.collecting += work.collecting;
        own.loading += work.loading;
        time = own.clock += work.milliseconds + work.collecting + work.loading;
        if (place + 1 < plan_.stages)
          add(rank, {.peer = rank + direction, .kind = OperationKind::send}, kWorld, own.clock);
      }
    }
  }

  void meet(int first, int stride, OperationKind kind, double transfer) {
    const bool is_rooted = kind == OperationKind::broadcast;
    double ready = ranks_[first].clock;
    for (int rank = first; rank < plan_.size() && !is_rooted; rank += stride)
      ready = std::max(ready, ranks_[rank].clock);
    for (int rank = first; rank < plan_.size(); rank += stride) {
      add(rank, {.peer = is_rooted ? 0 : format::kNoPeer, .kind = kind},
          kind == OperationKind::barrier ? kWorld : group_of(rank),
          std::max(ready, ranks_[rank].clock) + transfer);
    }
  }

  TimedPlan plan_;
  std::vector<Totals> ranks_;
  Job job_;
};

}  // namespace ranktrace::analysis
