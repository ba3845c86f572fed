// Builds jobs for the rules in a few lines. Each call happens one millisecond after the last.
#pragma once

#include <gmock/gmock.h>

#include <csignal>

#include "analysis/knowledge/stop_requests.h"
#include "analysis/rules/diagnose.h"
#include "common/clock.h"
#include "common/gpu_errors.h"
#include "common/timing.h"

namespace ranktrace::analysis {

inline constexpr int kLauncherPid = 100;
inline constexpr int kOutsiderPid = 200;

inline constexpr auto kAllReduce = record::OperationKind::all_reduce;
inline constexpr auto kBarrier = record::OperationKind::barrier;
inline constexpr auto kBroadcast = record::OperationKind::broadcast;
inline constexpr auto kSend = record::OperationKind::send;
inline constexpr auto kReceive = record::OperationKind::receive;

class JobBuilder {
 public:
  using State = record::State;
  using OperationKind = record::OperationKind;

  explicit JobBuilder(int size, record::Runtime runtime = record::Runtime::torch)
      : runtime_(runtime) {
    job_.world_size = size;
    for (int rank = 0; rank < size; ++rank) {
      Record& added = job_.ranks.emplace_back();
      added.identity = {.rank = rank, .world_size = size, .launcher_pid = kLauncherPid};
      added.groups.push_back({.id = kWorld,
                              .members = {{{0, size, 1}}},
                              .size = size,
                              .runtime = runtime,
                              .flags = record::format::kWorld});
    }
    all().completes(OperationKind::all_reduce);
  }

  JobBuilder& ranks(std::vector<int> chosen) { return chosen_ = std::move(chosen), *this; }
  JobBuilder& rank(int chosen) { return ranks({chosen}); }
  JobBuilder& all() { return ranks({}).others(); }
  JobBuilder& others() {
    std::vector<int> rest;
    for (int rank = 0; rank < job_.world_size; ++rank) {
      if (std::find(chosen_.begin(), chosen_.end(), rank) == chosen_.end()) rest.push_back(rank);
    }
    return ranks(rest);
  }
  JobBuilder& after(int64_t pause) { return time_ += pause, *this; }

  JobBuilder& completes(OperationKind kind, int peer = -1) {
    return calls(kind, State::completed, peer);
  }
  JobBuilder& waits_in(OperationKind kind, int peer = -1) {
    return calls(kind, State::started, peer);
  }
  JobBuilder& posts(OperationKind kind, int peer) { return calls(kind, State::posted, peer); }
  // Collectives share a stream, and messages another.
  JobBuilder& queues(OperationKind kind, Start start, int peer = -1) {
    return posts(kind, peer).each([&](Record& rank) {
      Operation& queued = rank.operations.back();
      queued.tag.flags |= format::kNonBlocking;
      queued.stream = queued.is_message() ? 2 : 1;
      queued.start_on_gpu = start;
    });
  }
  // The next replay of a graph that holds these collectives.
  JobBuilder& replays(const std::vector<OperationKind>& kinds, Start start) {
    const auto number = static_cast<uint32_t>(job_.ranks.at(chosen_.front()).operation_count);
    for (const OperationKind kind : kinds) {
      queues(kind, start).of_floats(8).each([&](Record& rank) {
        rank.operations.back().graph = 1;
        rank.operations.back().replay = number;
      });
    }
    return *this;
  }
  // As a watchdog does: what is pending fails, and the rank runs on.
  JobBuilder& aborts_its_work() {
    return each([&](Record& rank) {
      rank.gpu.give_up_time = time_;
      for (Operation& work : rank.operations) {
        if (work.state != State::posted) continue;
        work.state = State::failed;
        work.end_time = time_;
      }
    });
  }
  JobBuilder& makes_a_communicator() {
    return each([&](Record& rank) { rank.gpu.birth_time = time_; });
  }
  JobBuilder& finalizes() {
    return waits_in(OperationKind::finalize).each([](Record& rank) { ++rank.finalize_count; });
  }

  // These change the last operation.
  JobBuilder& finishes() {
    return each([&](Record& rank) {
      rank.operations.back().state = State::completed;
      rank.operations.back().end_time = time_;
    });
  }
  JobBuilder& without_storage() {
    return each(
        [](Record& rank) { rank.operations.back().tag.send.storage = record::Storage::missing; });
  }
  JobBuilder& of_floats(int64_t count) {
    return each([&](Record& rank) {
      record::format::Tag& tag = rank.operations.back().tag;
      tag.send = tag.receive = {count, 4, record::Element::floating, record::Storage::present};
    });
  }
  JobBuilder& at_line(int line) {
    return each([&](Record& rank) { rank.operations.back().site = stack_at(line); });
  }
  JobBuilder& taking(int64_t duration) {
    return each([&](Record& rank) { rank.operations.back().end_time += duration; });
  }
  JobBuilder& handling(const std::string& type) {
    return each([&](Record& rank) {
      rank.operations.back().handling = std::make_shared<Error>(Error{.type = type});
    });
  }
  JobBuilder& loses_connection() {
    return each([&](Record& rank) {
      rank.operations.back().state = State::failed;
      rank.operations.back().end_time = time_;
      rank.throws.push_back(
          {.type = "N4gloo11IoExceptionE", .count = 1, .last_position = rank.operation_count});
    });
  }

  JobBuilder& fails_with(Error error) {
    return each([&](Record& rank) {
      error.flags |= record::format::kFatal;
      error.time = time_;
      rank.errors.push_back(std::make_shared<Error>(error));
    });
  }
  JobBuilder& times_out() {
    return loses_connection().fails_with({.type = "RuntimeError", .message = "Timed out waiting"});
  }
  JobBuilder& swallows_at_line(int line) {
    return each([&](Record& rank) {
      const uint64_t position = rank.operation_count;
      rank.throws.push_back({"N3c105ErrorE", stack_at(line), 1, 1, position, position});
    });
  }
  JobBuilder& has_failed_call(record::ErrorKind kind, int code,
                              record::Purpose purpose = record::Purpose::work,
                              const std::string& message = {}) {
    return each([&](Record& rank) {
      const bool is_fault = kind == record::ErrorKind::cuda_error && common::is_sticky(code);
      (is_fault ? rank.gpu.fault : rank.gpu.last_failure) =
          std::make_shared<Error>(Error{.kind = kind,
                                        .code = code,
                                        .time = time_,
                                        .position = rank.operation_count,
                                        .message = message,
                                        .purpose = purpose});
      if (kind == record::ErrorKind::nccl_error && common::is_nccl_transport_error(code))
        rank.gpu.transport_failure = rank.gpu.last_failure;
    });
  }
  JobBuilder& raises(const std::string& type) { return fails_with({.type = type}); }
  JobBuilder& crashes() { return fails_with({.kind = record::ErrorKind::signal, .code = SIGSEGV}); }
  JobBuilder& exits(int status) {
    if (status != 0) fails_with({.kind = record::ErrorKind::exit, .code = status});
    return each([&](Record& rank) { rank.end = {0, time_, status, record::Ending::exit}; }).dies();
  }
  JobBuilder& gets_sigterm(int sender = kLauncherPid) {
    return each([&](Record& rank) { rank.stop = {time_, SIGTERM, sender}; });
  }
  JobBuilder& is_terminated(int sender = kLauncherPid) {
    return gets_sigterm(sender)
        .each([&](Record& rank) {
          rank.end = {0, time_, SIGTERM, record::Ending::signal};
        })
        .dies();
  }
  JobBuilder& has_yet_to_take_sigterm() {
    return each([](Record& rank) { rank.had_unanswered_stop = true; });
  }
  JobBuilder& is_killed_by_launcher() {
    return each([&](Record& rank) { rank.observed.launcher_kill_time = time_; }).dies();
  }
  JobBuilder& dies() {
    return each([&](Record& rank) { rank.observed.death_time = time_; });
  }
  JobBuilder& is_on_another_node() {
    return each([](Record& rank) { rank.identity.node = 2; });
  }
  JobBuilder& has_no_record() {
    return each([](Record& rank) { rank.identity.world_size = 0; });
  }

  template <typename Change>
  JobBuilder& each(Change change) {
    time_ += common::kMillisecond;
    for (const int rank : chosen_) change(job_.ranks.at(rank));
    return *this;
  }

  [[nodiscard]] Job build() const {
    Job job = job_;
    std::erase_if(job.ranks, [](const Record& rank) { return rank.identity.world_size == 0; });
    forget_survived_stop_requests(job);
    for (Record& rank : job.ranks) rank.copy_time = time_ + timing::kRefusal;
    return job;
  }

 private:
  static constexpr uint64_t kWorld = 1;

  static std::shared_ptr<const analysis::Stack> stack_at(int line) {
    static std::map<int, std::shared_ptr<const analysis::Stack>> stacks;
    const analysis::Stack stack{.python = {{.source = {"job.py"}, .line = line}}};
    return stacks.try_emplace(line, std::make_shared<analysis::Stack>(stack)).first->second;
  }

  JobBuilder& calls(OperationKind kind, State state, int peer) {
    return each([&](Record& rank) {
      Operation added{.number = ++rank.operation_count,
                      .group = kWorld,
                      .start_time = time_,
                      .end_time = state == State::completed ? time_ : 0,
                      .tag = {.peer = peer, .kind = kind},
                      .state = state,
                      .runtime = runtime_};
      added.sequence = 1 + std::count_if(rank.operations.begin(), rank.operations.end(),
                                         [&](const Operation& earlier) {
                                           return earlier.channel() == added.channel() &&
                                                  (added.channel() == record::Channel::collective ||
                                                   earlier.tag.peer == peer);
                                         });
      if (added.channel() == record::Channel::collective) ++rank.groups.front().collectives;
      rank.operations.push_back(added);
    });
  }

  Job job_;
  record::Runtime runtime_;
  std::vector<int> chosen_;
  int64_t time_ = common::kSecond;
};

// The kind's name and the culprits.
using Blamed = std::pair<std::string_view, std::vector<int>>;

inline Blamed outcome_of(const JobBuilder& builder) {
  const Job job = builder.build();
  const Finding finding = diagnose(job, {.stall_time = 120 * common::kSecond});
  return {name_of(finding.kind), finding.culprits};
}

inline Blamed blames(Kind kind, std::vector<int> culprits = {}) {
  return {name_of(kind), std::move(culprits)};
}

}  // namespace ranktrace::analysis
