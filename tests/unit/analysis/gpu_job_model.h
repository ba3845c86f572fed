// Random correct programs for GPUs, and a model of their hosts, threads and streams that gives the
// records at any instant.
#pragma once

#include "tests/unit/analysis/job_model.h"

namespace ranktrace::analysis::gpu_model {

using model::Dice;
using model::kNever;

struct Step {
  enum class Does { kernel, operation, wait, synchronize };

  Does does = Does::kernel;
  int event = 0;  // Names an operation on all its ranks, and in the wait for it.
  OperationKind kind = OperationKind::all_reduce;
  size_t group = 0;
  int peer = format::kNoPeer;  // A global rank.
  uint32_t stream = 1;         // Kernels, waits and blocking operations are on stream 1.
  int64_t host_time = 0;       // Before the step is queued.
  int64_t gpu_time = 0;

  [[nodiscard]] bool is_message() const { return peer != format::kNoPeer; }
};

struct Program {
  std::vector<std::vector<int>> groups;  // The world first.
  std::vector<std::vector<Step>> ranks;
  bool has_listeners = false;  // Each rank has a second thread that waits for a request.
};

// A mesh of tensor, pipeline and data groups.
inline std::vector<std::vector<int>> random_mesh(Dice& dice) {
  const std::array sizes{1 + dice.below(2), 1 + dice.below(3), 2 + dice.below(2)};
  const int size = sizes[0] * sizes[1] * sizes[2];
  std::vector<std::vector<int>> groups{std::vector<int>(size)};
  std::iota(groups[0].begin(), groups[0].end(), 0);
  for (int axis = 0, stride = 1; axis < 3; stride *= sizes[axis++]) {
    for (int first = 0; first < size && sizes[axis] > 1; ++first) {
      if (first / stride % sizes[axis] != 0) continue;
      std::vector<int>& members = groups.emplace_back();
      for (int index = 0; index < sizes[axis]; ++index) members.push_back(first + index * stride);
    }
  }
  return groups;
}

// Every rank takes its part of one global order of events, so the program cannot hang.
inline Program random_gpu_program(Dice& dice) {
  Program program{random_mesh(dice), {}, dice.one_in(4)};
  const size_t size = program.groups[0].size();
  program.ranks.resize(size);
  std::vector<std::vector<int>> posted(size);
  const auto push = [&](int rank, Step step) {
    step.host_time = (1 + dice.below(5)) * common::kMillisecond;
    program.ranks[rank].push_back(step);
  };
  const auto wait = [&](int rank) {
    push(rank, {.does = Step::Does::wait, .event = posted[rank].front()});
    posted[rank].erase(posted[rank].begin());
  };
  const auto add = [&](int rank, const Step& step) {
    push(rank, {.gpu_time = dice.time()});
    push(rank, step);
    if (step.stream != 1) posted[rank].push_back(step.event);
    if (!posted[rank].empty() && dice.one_in(3)) wait(rank);
    if (dice.one_in(8)) push(rank, {.does = Step::Does::synchronize});
  };
  for (int event = 1, events = 10 + dice.below(40); event <= events; ++event) {
    Step step{.does = Step::Does::operation,
              .event = event,
              .group = static_cast<size_t>(dice.below(program.groups.size())),
              .gpu_time = dice.time()};
    const std::vector<int>& members = program.groups[step.group];
    if (!dice.one_in(3)) {
      if (dice.one_in(3)) step.stream = 2 + step.group;
      for (const int rank : members) add(rank, step);
      continue;
    }
    const int first = dice.below(members.size());
    const int sender = members[first];
    const int receiver = members[(first + 1 + dice.below(members.size() - 1)) % members.size()];
    step.stream = 100 + (step.group * size + sender) * size + receiver;
    step.kind = OperationKind::send;
    step.peer = receiver;
    add(sender, step);
    step.kind = OperationKind::receive;
    step.peer = sender;
    add(receiver, step);
    // An early receive moves up, though not past another message.
    std::vector<Step>& steps = program.ranks[receiver];
    auto at =
        std::find_if(steps.begin(), steps.end(), [&](auto& each) { return each.event == event; });
    for (int moves = dice.below(2) * dice.below(12); moves > 0; --moves, --at) {
      if (at == steps.begin() || (at - 1)->is_message()) break;
      std::iter_swap(at, at - 1);
    }
  }
  for (size_t rank = 0; rank < size; ++rank) {
    while (!posted[rank].empty()) wait(rank);
    push(rank, {.does = Step::Does::operation, .event = 1000, .gpu_time = dice.time()});
    push(rank, {.does = Step::Does::synchronize});
  }
  return program;
}

enum class View {
  records,
  without_starts,  // As format 1 has them.
  dumps,
};

class Run {
 public:
  explicit Run(const Program& program) : program_(program) {
    for (const auto& steps : program.ranks) times_.emplace_back(steps.size());
    for (bool moved = true; std::exchange(moved, false);) {
      for (size_t rank = 0; rank < times_.size(); ++rank) moved = advance(rank) || moved;
    }
  }

  // When the last thing happened.
  [[nodiscard]] int64_t end() const {
    int64_t last = 0;
    for (const auto& steps : times_) {
      for (const Times& times : steps) {
        for (const int64_t time : {times.queued, times.started, times.ended})
          last = std::max(last, time == kNever ? 0 : time);
      }
    }
    return last;
  }

  [[nodiscard]] bool hangs() const {
    return std::any_of(times_.begin(), times_.end(),
                       [](const auto& steps) { return steps.back().ended == kNever; });
  }

  [[nodiscard]] Job job_at(int64_t instant, View view) const {
    Job job{.world_size = static_cast<int>(times_.size())};
    for (size_t rank = 0; rank < times_.size(); ++rank)
      job.ranks.push_back(record_at(rank, instant, view));
    if (view == View::dumps) job.declared_gaps = {{Gap::Why::duration_unknown}};
    return job;
  }

 private:
  struct Times {
    int64_t queued = kNever;
    int64_t started = kNever;
    int64_t ended = kNever;

    bool operator==(const Times&) const = default;
  };

  static int64_t after(int64_t time, int64_t duration) {
    return std::max(time, duration) == kNever ? kNever : time + duration;
  }

  [[nodiscard]] const Times& times_of(size_t rank, int event) const {
    const auto& steps = program_.ranks[rank];
    const auto step = std::find_if(steps.begin(), steps.end(), [&](const Step& each) {
      return each.does == Step::Does::operation && each.event == event;
    });
    return times_[rank][step - steps.begin()];
  }

  [[nodiscard]] int64_t end_of(size_t rank, const Step& step, int64_t started) const {
    if (step.does == Step::Does::wait) return std::max(started, times_of(rank, step.event).ended);
    if (step.does == Step::Does::operation) {
      for (const int peer :
           step.is_message() ? std::vector{step.peer} : program_.groups[step.group])
        started = std::max(started, times_of(peer, step.event).started);
    }
    return after(started, step.gpu_time);
  }

  // Every stream waits for stream 1, and NCCL runs a group's collectives in order.
  bool advance(size_t rank) {
    std::map<uint32_t, int64_t> stream_free;
    std::map<size_t, int64_t> group_free;
    int64_t host = common::kSecond;
    bool has_moved = false;
    for (size_t index = 0; index < times_[rank].size(); ++index) {
      const Step& step = program_.ranks[rank][index];
      const bool is_collective = step.does == Step::Does::operation && !step.is_message();
      Times times{host = after(host, step.host_time)};
      times.started = std::max({host, stream_free[1], stream_free[step.stream],
                                is_collective ? group_free[step.group] : 0});
      stream_free[step.stream] = times.ended = end_of(rank, step, times.started);
      if (is_collective) group_free[step.group] = times.ended;
      if (step.does == Step::Does::synchronize) host = times.ended;
      has_moved = std::exchange(times_[rank][index], times) != times || has_moved;
    }
    return has_moved;
  }

  [[nodiscard]] Operation operation_at(const Step& step, const Times& times, int64_t instant,
                                       View view) const {
    const std::vector<int>& members = program_.groups[step.group];
    const bool has_ended = times.ended < instant;
    Operation operation{.group = step.group + 1,
                        .start_time = times.queued,
                        .end_time = has_ended ? times.ended : 0,
                        .tag = {.kind = step.kind, .flags = format::kNonBlocking},
                        .state = has_ended ? State::completed : State::posted,
                        .runtime = Runtime::torch};
    operation.tag.send =
        operation.tag.receive = {step.event, 4, Element::floating, record::Storage::present};
    if (step.is_message())
      operation.tag.peer = std::find(members.begin(), members.end(), step.peer) - members.begin();
    if (view != View::records) return operation;
    operation.stream = step.stream;
    operation.start_on_gpu = times.started <= instant ? Start::seen : Start::not_yet;
    return operation;
  }

  void add_listener(Record& record) const {
    const int size = static_cast<int>(times_.size());
    record.groups.push_back({.id = 999, .members = {{{0, size, 1}}}, .size = size});
    record.operations.push_back(
        {.number = 1,
         .group = 999,
         .sequence = 1,
         .start_time = 1,
         .tag = {.peer = (record.rank() + 1) % size, .kind = OperationKind::receive},
         .thread = 7,
         .state = State::awaited,
         .runtime = Runtime::torch});
    record.operations.push_back(
        {.number = 2, .start_time = 2, .end_time = 2, .tag = {.kind = OperationKind::barrier}});
  }

  [[nodiscard]] Record record_at(size_t rank, int64_t instant, View view) const {
    Record record;
    record.identity = {.node = view == View::dumps ? rank : 0,
                       .rank = static_cast<int>(rank),
                       .world_size = static_cast<int>(times_.size()),
                       .pid = 1};
    record.copy_time = instant;
    if (view == View::dumps) record.features = format::kImported;
    if (view != View::dumps) record.gpu = {.launch_count = 1, .devices = {{}}};
    if (program_.has_listeners && view != View::dumps) add_listener(record);
    std::map<std::tuple<uint64_t, Channel, int>, uint64_t> counts;
    for (size_t index = 0; index < times_[rank].size(); ++index) {
      const Step& step = program_.ranks[rank][index];
      const Times& times = times_[rank][index];
      if (times.queued > instant) break;
      if (step.does == Step::Does::synchronize && times.ended > instant)
        record.gpu.calls_under_way = 1;
      if (step.does != Step::Does::operation) continue;
      Operation& added = record.operations.emplace_back(operation_at(step, times, instant, view));
      added.number = record.operations.size();
      added.sequence = ++counts[{added.group, added.channel(), step.peer}];
    }
    record.operation_count = record.operations.size();
    for (size_t index = 0; index < program_.groups.size(); ++index) {
      Group group{.id = index + 1,
                  .collectives = counts[{index + 1, Channel::collective, format::kNoPeer}],
                  .size = static_cast<int>(program_.groups[index].size()),
                  .runtime = Runtime::torch};
      for (const int member : program_.groups[index]) group.members.runs.push_back({member, 1, 1});
      if (group.includes(record.rank())) record.groups.push_back(group);
    }
    return record;
  }

  const Program& program_;
  std::vector<std::vector<Times>> times_;
};

}  // namespace ranktrace::analysis::gpu_model
