// One of a rank's operations, after reading.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "record/format.h"
#include "record/mpi_details.h"

namespace ranktrace::analysis {

namespace format = record::format;
using record::Channel;
using record::Element;
using record::Ending;
using record::ErrorKind;
using record::LaunchKind;
using record::Object;
using record::OperationKind;
using record::Purpose;
using record::RemarkKind;
using record::Role;
using record::Runtime;
using record::Start;
using record::State;

struct Error;
struct Stack;

struct Operation {
  uint64_t number = 0;
  uint64_t parent = 0;
  uint64_t group = 0;
  uint64_t sequence = 0;
  int64_t start_time = 0;
  int64_t end_time = 0;
  format::Tag tag;
  int thread = 0;
  State state = State::completed;
  Runtime runtime = Runtime::mpi;
  std::string name;
  std::shared_ptr<const Stack> site;
  std::shared_ptr<const Error> handling;
  uint32_t stream = 0;  // Equal for the operations of one GPU stream. 0: none, or unknown.
  Start start_on_gpu = Start::unknown;
  bool is_understood = true;   // Else a later release wrote it, and its tag and state mean nothing.
  int64_t gpu_start_time = 0;  // When the start was seen, which an abort may have brought about.
  uint32_t graph = 0;          // Equal for the operations of one capture. 0: none, or unknown.
  uint32_t launches = 0;       // How many kernels the rank had launched before, modulo 2^32.
  uint32_t replay = 0;         // Which replay of that graph it belongs to, from 1. 0: none.
  std::shared_ptr<const Stack> captured_at;
  std::shared_ptr<const std::string> part;  // The module or gradient bucket that it serves.
  uint32_t earlier_tags = 0;                // See `format::Operation`, as for the rest.
  uint32_t busy_time = 0;
  uint32_t collecting = 0;
  uint32_t loading = 0;
  record::Finiteness input = record::Finiteness::unchecked;

  template <typename Detail>
  [[nodiscard]] std::optional<Detail> detail() const {
    return format::detail_of<Detail>(tag);
  }
  [[nodiscard]] bool is_replayed_with(const Operation& other) const {
    return replay != 0 && replay == other.replay && graph == other.graph;
  }
  // Its start and its end are those of the whole replay, with all of the graph's kernels.
  [[nodiscard]] bool is_hidden_in_replay() const { return replay != 0 && !has(format::kMarked); }
  [[nodiscard]] Channel channel() const { return tag.channel(); }
  [[nodiscard]] bool has(format::OperationFlag flag) const { return (tag.flags & flag) != 0; }
  [[nodiscard]] bool is_message() const {
    return channel() == Channel::send || channel() == Channel::receive;
  }
  // Its call only enqueues it, and a stream does the work.
  [[nodiscard]] bool is_on_gpu() const {
    return runtime != Runtime::mpi && has(format::kNonBlocking);
  }
  [[nodiscard]] bool is_open_or_failed() const {
    return state < State::completed || state == State::failed;
  }
};

}  // namespace ranktrace::analysis
