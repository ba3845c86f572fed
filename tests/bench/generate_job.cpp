// Writes the saved records of a large job, through the writer that ranks use.
//   generate_job FOLDER RANKS OPERATIONS flat|grid none|mismatch|stuck|exception
// A grid has tensor groups of 8, pipelines of 8 stages, and data groups across the rest.
#include <unistd.h>

#include <bit>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <utility>

#include "common/clock.h"
#include "common/files.h"
#include "common/hash.h"
#include "record/image.h"
#include "record/live/writer.h"

namespace ranktrace::record {
namespace {

using format::EntryKind;
using format::Ref;

constexpr int kTensorSize = 8;
constexpr int kStages = 8;
constexpr int kRanksOfNode = 8;
constexpr int kFramesOfSite = 20;
constexpr int kLayers = 12;
constexpr int64_t kOperationTime = common::kMillisecond;
constexpr int64_t kHangTime = 20 * common::kSecond;

struct Plan {
  int ranks = 0;
  int operations = 0;
  bool is_grid = false;
  std::string fault;

  [[nodiscard]] int culprit() const { return ranks * 2 / 3; }
  [[nodiscard]] int tensor_size() const { return is_grid ? kTensorSize : ranks; }
  [[nodiscard]] int stage_size() const { return is_grid ? ranks / kStages : ranks; }
};

class Rank {
 public:
  Rank(const Plan& plan, int rank, Writer& writer) : plan_(plan), rank_(rank), writer_(writer) {
    const int tensor = plan.tensor_size();
    const int stage = plan.stage_size();
    world_ = add_group("default", {0, plan.ranks, 1}, format::kWorld);
    tensor_ = plan.is_grid ? add_group("tensor", {rank / tensor * tensor, tensor, 1}) : world_;
    if (!plan.is_grid) return;
    data_ = add_group("data", {rank / stage * stage + rank % tensor, stage / tensor, tensor});
    pipeline_ = add_group("pipeline", {rank % stage, kStages, stage});
  }

  void run() {
    const int steps =
        plan_.is_grid ? plan_.operations / (kLayers + 3) : (plan_.operations - 1) / kLayers;
    for (int step = 0; step < steps; ++step) run_step();
    if (plan_.is_grid) {
      call(world_, OperationKind::barrier, 40);
    } else {
      while (std::cmp_less(writer_.position() + 1, plan_.operations)) reduce(tensor_, 10);
    }
    if (plan_.fault != "none") return hang();
    call(world_, OperationKind::finalize, 50);
    writer_.header().end = {0, time_, 0, Ending::exit};
  }

 private:
  void run_step() {
    const int stage = rank_ / plan_.stage_size();
    if (stage > 0) call(pipeline_, OperationKind::receive, 5, State::completed, stage - 1);
    for (int layer = 0; layer < kLayers; ++layer) reduce(tensor_, 10 + layer);
    if (!plan_.is_grid) return;
    if (stage + 1 < kStages) call(pipeline_, OperationKind::send, 25, State::completed, stage + 1);
    reduce(data_, 30);
  }

  // The culprit holds up its tensor group, which holds up its stage, which holds up all others.
  void hang() {
    const int culprit = plan_.culprit();
    if (rank_ == culprit && plan_.fault == "exception") return raise();
    if (rank_ == culprit && plan_.fault == "stuck") return;
    if (rank_ / plan_.tensor_size() == culprit / plan_.tensor_size()) {
      count_ += rank_ == culprit ? 1 : 0;
      return reduce(tensor_, 10, State::started);
    }
    reduce(tensor_, 10);
    if (rank_ / plan_.stage_size() == culprit / plan_.stage_size())
      return reduce(data_, 30, State::started);
    reduce(data_, 30);
    call(world_, OperationKind::barrier, 40, State::started);
  }

  void raise() {
    const format::Error error{.time = time_ + kHangTime / 2,
                              .position = writer_.position(),
                              .type = text("ValueError"),
                              .message = text("a bad batch"),
                              .stack = site(60),
                              .kind = ErrorKind::python_exception,
                              .flags = format::kFatal};
    writer_.list_error(writer_.add(EntryKind::error, error, Priority::failure), true);
  }

  void reduce(format::Group* group, int line, State state = State::completed) {
    call(group, OperationKind::all_reduce, line, state);
  }

  void call(format::Group* group, OperationKind kind, int line, State state = State::completed,
            int peer = format::kNoPeer) {
    format::Operation operation{.group = group->id,
                                .start_time = time_,
                                .tag = {.peer = peer, .kind = kind},
                                .name = text(std::string(name_of(kind))),
                                .site = site(line),
                                .thread = 1,
                                .state = state,
                                .runtime = Runtime::torch};
    const Channel channel = operation.tag.channel();
    if (channel == Channel::collective) operation.sequence = ++group->collectives;
    if (peer != format::kNoPeer) operation.sequence = ++messages_[kind];
    if (kind == OperationKind::all_reduce) operation.tag.reduction = Reduction::sum;
    if (kind != OperationKind::barrier && kind != OperationKind::finalize)
      operation.tag.send = operation.tag.receive = {count_, 4, Element::floating, Storage::present};
    const uint64_t jitter = common::mix(rank_, writer_.position()) % (kOperationTime / 4);
    if (state == State::completed)
      operation.end_time = time_ + kOperationTime / 2 + static_cast<int64_t>(jitter);
    time_ += kOperationTime;
    writer_.add_operation(operation);
  }

  format::Group* add_group(const std::string& name, format::RankRun members, uint8_t flags = 0) {
    return writer_.add_group(
        {.id = common::mix_text(members.first, name),
         .name = text(name),
         .members = writer_.add(EntryKind::members, members, Priority::routine),
         .size = members.count,
         .own_rank = (rank_ - members.first) / members.stride,
         .runtime = Runtime::torch,
         .flags = flags});
  }

  Ref text(const std::string& words) {
    Ref& ref = entries_[words];
    if (ref == 0) ref = writer_.add_text(words, Priority::routine);
    return ref;
  }

  Ref site(int line) {
    Ref& ref = sites_[line];
    if (ref != 0) return ref;
    struct {
      format::Stack head{0, kFramesOfSite, 0, 0};
      std::array<format::PythonFrame, kFramesOfSite> frames{};
    } stack;
    for (int depth = 0; depth < kFramesOfSite; ++depth) {
      const std::string path =
          depth == 0 ? "/jobs/train.py" : "/jobs/model/part_" + std::to_string(depth) + ".py";
      Ref& source = entries_["source " + path];
      if (source == 0)
        source =
            writer_.add(EntryKind::source, format::Source{{}, text(path), 0}, Priority::routine);
      const int at = depth == 0 ? line : 100 + depth;
      stack.frames.at(depth) = {source, text("forward_" + std::to_string(depth)), 0, at, at, -1,
                                -1};
    }
    return ref = writer_.add(EntryKind::stack, stack, Priority::routine);
  }

  const Plan& plan_;
  int rank_;
  Writer& writer_;
  int64_t time_ = common::now() - kHangTime - plan_.operations * kOperationTime;
  int64_t count_ = 4096;
  format::Group* world_ = nullptr;
  format::Group* tensor_ = nullptr;
  format::Group* data_ = nullptr;
  format::Group* pipeline_ = nullptr;
  std::map<OperationKind, uint64_t> messages_;
  std::map<std::string, Ref> entries_;
  std::map<int, Ref> sites_;
};

format::Identity identity_of(const Plan& plan, int rank) {
  const uint64_t node = rank / kRanksOfNode + 1;
  format::Identity identity{.attempt = node,
                            .job = 1,
                            .node = node,
                            .rank = rank,
                            .world_size = plan.ranks,
                            .local_size = kRanksOfNode,
                            .pid = 1000 + rank % kRanksOfNode,
                            .launcher = Launcher::torchrun};
  ("gpu-" + std::to_string(node)).copy(identity.host.data(), identity.host.size() - 1);
  return identity;
}

bool write_rank(const std::string& folder, const Plan& plan, int rank, Image& image) {
  const std::string live = "/dev/shm/ranktrace-generated-" + std::to_string(getpid());
  const uint32_t slots = std::min(std::bit_ceil(plan.operations + 8U), Capacity{}.operations);
  Writer writer;
  if (!writer.create(live.c_str(), identity_of(plan, rank), {slots, 8, 1, 32U << 10})) return false;
  Rank(plan, rank, writer).run();
  writer.header().meeting.id = 1;
  writer.header().watch.stall_time = kHangTime / 4;
  writer.close();
  if (image.load(live.c_str()) != LoadResult::ok) return false;
  return unlink(live.c_str()) == 0 && image.save(folder + "/rank-" + std::to_string(rank) + ".rec");
}

int generate(int count, char** words) {
  if (count != 6) return std::fputs("usage: see the top of generate_job.cpp\n", stderr), 2;
  const Plan plan{std::atoi(words[2]), std::atoi(words[3]), std::strcmp(words[4], "grid") == 0,
                  words[5]};
  if (plan.ranks <= 0 || (plan.is_grid && plan.ranks % (2 * kTensorSize * kStages) != 0))
    return std::fputs("a grid needs a multiple of 128 ranks\n", stderr), 2;
  common::make_folders(words[1]);
  Image image;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    if (!write_rank(words[1], plan, rank, image)) return std::perror(words[1]), 1;
  }
  return 0;
}

}  // namespace
}  // namespace ranktrace::record

int main(int count, char** words) { return ranktrace::record::generate(count, words); }
