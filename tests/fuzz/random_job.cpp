#include "random_job.h"

#include <elf.h>

#include <csignal>
#include <numeric>

#include "common/clock.h"
#include "record/live/writer.h"
#include "targets.h"

namespace ranktrace::fuzz {
namespace {

namespace format = record::format;
using format::EntryKind;
using format::Ref;
using record::OperationKind;
using record::State;

constexpr record::Capacity kSmall{.operations = 32, .groups = 4, .throws = 2, .arena_bytes = 8192};
constexpr record::Priority kPriority = record::Priority::failure;
constexpr int kLauncherPid = 100;

template <typename Word>
Word any(Random& random) {
  return static_cast<Word>(random.below(names_for(Word{}).size()));
}

format::Tag any_tag(Random& random, int size) {
  const format::Buffer buffer{
      random.below(3), 4, any<record::Element>(random),
      random.one_in(12) ? any<record::Storage>(random) : record::Storage::present};
  return {.send = buffer,
          .receive = buffer,
          .peer = static_cast<int>(random.below(size + 2)) - 2,
          .shape = {random.below(3), 2},
          .dimensions = static_cast<uint8_t>(random.below(3)),
          .kind = random.one_in(2) ? any<OperationKind>(random) : OperationKind::all_reduce,
          .reduction = any<record::Reduction>(random),
          .flags = static_cast<uint8_t>(random.one_in(4) ? random.below(32) : 0)};
}

class RankWriter {
 public:
  RankWriter(Random& random, const std::string& path, const format::Identity& identity)
      : random_(random), size_(identity.world_size) {
    require(writer_.create(path.c_str(), identity, kSmall), "a record can be made");
    module_ = add(EntryKind::module, format::Module{0, 0, 1 << 20, {}, text("/jobs/libsolver.so")});
    for (Ref& stack : stacks_) stack = add_stack();
  }
  RankWriter(const RankWriter&) = delete;
  RankWriter& operator=(const RankWriter&) = delete;
  ~RankWriter() { writer_.close(); }

  // `program` is a copy, so every rank draws the same operations from it.
  void run(Random program) {
    const auto runtime = any<record::Runtime>(program);
    const std::array groups{add_group(1, runtime), add_group(2, runtime)};
    const uint32_t length = program.below(program.one_in(4) ? 60 : 6) + random_.below(2);
    std::array<std::array<uint64_t, 5>, 2> sequences{};
    for (uint32_t step = 1; step <= length; ++step) {
      const size_t group = program.one_in(4) ? 1 : 0;
      format::Operation operation{.group = groups[group]->id, .tag = any_tag(program, size_)};
      if (random_.one_in(6 * length)) operation.tag = any_tag(random_, size_);
      operation.sequence = ++sequences[group][static_cast<size_t>(operation.tag.channel())];
      if (operation.tag.channel() == record::Channel::collective) ++groups[group]->collectives;
      operation.runtime = runtime;
      operation.state = step == length ? any<State>(random_) : State::completed;
      add_operation(operation);
    }
    add_side_evidence();
    end();
  }

 private:
  template <typename Payload>
  Ref add(EntryKind kind, const Payload& payload) {
    return writer_.add(kind, payload, kPriority);
  }
  Ref text(std::string_view words) { return writer_.add_text(words, kPriority); }
  Ref any_stack() { return stacks_[random_.below(stacks_.size())]; }
  int64_t later() { return time_ += random_.below(2000) * common::kMillisecond; }

  Ref add_stack() {
    struct {
      format::Stack head{2, 2};
      std::array<format::NativeFrame, 2> native;
      std::array<format::PythonFrame, 2> python;
    } stack;
    for (auto& frame : stack.native) frame = {random_.below(4096), module_};
    for (auto& frame : stack.python) {
      const Ref path = text(random_.pick({"/jobs/train.py", "/site-packages/torch/nn.py", "<fx>"}));
      frame = {.source = add(EntryKind::source, format::Source{.path = path}),
               .function = text(random_.pick({"main", "decorate_context", "<module>"})),
               .line = static_cast<int>(1 + random_.below(3)),
               .flags = static_cast<uint16_t>(random_.below(8))};
    }
    return add(EntryKind::stack, stack);
  }

  Ref add_machine_state() {
    struct {
      format::MachineState state{.program_counter = 64, .register_count = 17, .module_count = 2};
      std::array<Ref, 2> modules;
      std::array<uint64_t, 4> stack{};
    } copy{.modules = {module_, module_}};
    return add(EntryKind::machine_state, copy);
  }

  Ref add_error(record::ErrorKind kind, uint8_t flags = 0) {
    const bool is_crash = kind == record::ErrorKind::signal;
    return add(
        EntryKind::error,
        format::Error{
            .time = later(),
            .position = writer_.position(),
            .code = random_.pick({1, SIGABRT, SIGSEGV, 700}),
            .type = text(random_.pick({"RuntimeError", "KeyboardInterrupt", "ncclAllReduce"})),
            .message = text(random_.pick({"bad\nbatch", "Connection closed by peer", "Timed out"})),
            .stack = any_stack(),
            .thrown_at = random_.one_in(2) ? any_stack() : 0,
            .thrown_type = text(random_.pick({"", "N3c105ErrorE", "N4gloo11IoExceptionE"})),
            .machine_state = is_crash ? add_machine_state() : 0,
            .cause = random_.one_in(4) ? add_error(any<record::ErrorKind>(random_)) : 0,
            .kind = kind,
            .flags = static_cast<uint8_t>(flags | (random_.one_in(3) ? random_.below(128) : 0)),
            .purpose = any<record::Purpose>(random_)});
  }

  format::Group* add_group(uint64_t id, record::Runtime runtime) {
    std::vector<int32_t> ranks(size_);
    std::iota(ranks.begin(), ranks.end(), 0);
    return writer_.add_group(
        {.id = id,
         .name = text("default"),
         .members = runtime == record::Runtime::nccl ? 0 : writer_.add_members(ranks),
         .size = size_,
         .own_rank = writer_.header().identity.rank,
         .runtime = runtime,
         .flags = static_cast<uint8_t>(id == 1 ? format::kWorld : 0)});
  }

  void add_operation(format::Operation operation) {
    operation.start_time = later();
    if (operation.state == State::completed) operation.end_time = later();
    operation.site = any_stack();
    if (random_.one_in(30)) operation.handling = add_error(record::ErrorKind::python_exception);
    writer_.add_operation(operation, random_.one_in(20) ? writer_.position() : 0);
  }

  void add_side_evidence() {
    format::Header& header = writer_.header();
    const uint64_t position = writer_.position();
    if (random_.one_in(3))
      *writer_.add_throw_site() = {2, 1, position, position, text("N3c105ErrorE"), any_stack()};
    if (random_.one_in(3)) {
      header.watch.snapshots[random_.below(format::kSnapshotSlots)] = {
          later(), position, any_stack(), add_machine_state(), 1, random_.below(8)};
      header.watch.samples[0] = any_stack();
    }
    if (!random_.one_in(5)) return;
    format::Gpu& gpu = header.gpu;
    gpu.launch_count = 1;
    gpu.launches = add(EntryKind::launches,
                       format::Launch{.number = 1, .site = any_stack(), .kernel = any_stack()});
    gpu.first_failure = gpu.last_failure = add_error(record::ErrorKind::cuda_error);
    if (random_.one_in(2)) gpu.fault = gpu.last_failure;
    gpu.devices[0] = {.is_filled = 1, .name = {"H100"}};
    gpu.driver_log[0] = {later(), {"an illegal address"}};
    gpu.xids[0] = {later(), 31};
  }

  void end() {
    format::Header& header = writer_.header();
    if (random_.one_in(5))
      writer_.list_error(add_error(any<record::ErrorKind>(random_), format::kFatal), true);
    if (random_.one_in(6)) header.stop = {later(), SIGTERM, random_.pick({0, kLauncherPid, 7})};
    if (random_.one_in(4))
      header.end = {0, later(), random_.pick({0, 3, SIGTERM}), any<record::Ending>(random_)};
    if (random_.one_in(4)) header.observed.death_time = later();
    header.copy_time = time_ + random_.pick({1, 500}) * common::kSecond;
  }

  Random& random_;
  int size_;
  record::Writer writer_;
  int64_t time_ = common::kSecond;
  Ref module_ = 0;
  std::array<Ref, 3> stacks_{};
};

}  // namespace

std::vector<std::string> write_random_job(Random& random, const std::string& folder) {
  const auto size = static_cast<int>(1 + random.below(4));
  const auto launcher = any<record::Launcher>(random);
  const Random program(random.next());
  std::vector<std::string> paths;
  for (int rank = 0; rank < size; ++rank) {
    paths.push_back(folder + "/rank-" + std::to_string(rank) + ".rec");
    const format::Identity identity{.attempt = 1,
                                    .job = 1,
                                    .node = 1,
                                    .rank = rank,
                                    .world_size = size,
                                    .local_size = size,
                                    .pid = kLauncherPid + 1 + rank,
                                    .launcher_pid = kLauncherPid,
                                    .launcher = launcher,
                                    .machine = EM_X86_64,
                                    .host = {"node-1"}};
    RankWriter(random, paths.back(), identity).run(program);
  }
  return paths;
}

}  // namespace ranktrace::fuzz
