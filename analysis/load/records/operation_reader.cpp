#include "analysis/load/records/operation_reader.h"

namespace ranktrace::analysis {
namespace {

// Returns whether all of its words were known.
bool replace_unknown_words(format::Operation& raw, LaterParts& later) {
  const uint32_t before = later.count();
  raw.tag.kind = later.known_or(raw.tag.kind, OperationKind::wait);
  raw.tag.reduction = later.known_or(raw.tag.reduction, record::Reduction::none);
  for (format::Buffer* buffer : {&raw.tag.send, &raw.tag.receive}) {
    buffer->element = later.known_or(buffer->element, Element::unknown);
    buffer->storage = later.known_or(buffer->storage, record::Storage::unused);
  }
  raw.state = later.known_or(raw.state, State::untracked);
  raw.runtime = later.known_or(raw.runtime, kNeutralRuntime);
  raw.start_on_gpu = later.known_or(raw.start_on_gpu, Start::unknown);
  return later.count() == before;
}

// What the group loses if the operation is compared with nothing.
uint8_t doubts_from(const format::Operation& raw) {
  if (!is_known(raw.tag.kind) || !is_known(raw.state))
    return format::kUnaligned | format::kLooseMessages;
  const Channel channel = raw.tag.channel();
  return channel == Channel::send || channel == Channel::receive ? format::kLooseMessages : 0;
}

Operation operation_from(format::Operation raw, Arena& arena, std::span<Group> groups,
                         LaterParts& later) {
  require(raw.parent_distance < raw.number &&
              std::min({raw.start_time, raw.end_time, raw.gpu_start_time}) >= 0,
          "operation");
  const uint8_t doubts = doubts_from(raw);
  const bool is_understood = replace_unknown_words(raw, later);
  if (!is_understood) {
    raw.tag = {
        .kind = raw.tag.kind,
        .flags = static_cast<uint8_t>(format::kLocal | (raw.tag.flags & format::kNonBlocking))};
    raw.sequence = 0;
    const auto group = std::ranges::find(groups, raw.group, &Group::id);
    if (group != groups.end()) group->flags |= doubts;
  }
  // The end of the work may be seen before its start.
  if (raw.state == State::completed && raw.start_on_gpu == Start::not_yet) {
    raw.start_on_gpu = Start::seen;
    raw.gpu_start_time = raw.end_time;
  }
  return {.number = raw.number,
          .parent = raw.parent_distance == 0 ? 0 : raw.number - raw.parent_distance,
          .group = raw.group,
          .sequence = raw.sequence,
          .start_time = raw.start_time,
          .end_time = raw.end_time,
          .tag = raw.tag,
          .thread = raw.thread,
          .state = raw.state,
          .runtime = raw.runtime,
          .name = arena.text(raw.name),
          .site = arena.stack(raw.site),
          .handling = arena.error(raw.handling),
          .stream = raw.stream,
          .start_on_gpu = raw.start_on_gpu,
          .is_understood = is_understood,
          .gpu_start_time = raw.gpu_start_time,
          .graph = raw.graph,
          .launches = raw.launches,
          .replay = raw.replay,
          .captured_at = raw.captured_at == 0 ? nullptr : arena.stack(raw.captured_at),
          .part = arena.shared_text(raw.part),
          .earlier_tags = raw.earlier_tags,
          .busy_time = raw.busy_time,
          .collecting = raw.collecting,
          .loading = raw.loading,
          .input = later.known_or(raw.input, record::Finiteness::unchecked)};
}

}  // namespace

std::vector<Operation> read_operations(const record::Image& image, Arena& arena,
                                       std::span<Group> groups, LaterParts& later) {
  const uint64_t count = image.header().operation_count;
  std::vector<Operation> operations;
  operations.reserve(count - image.history_start());
  for (uint64_t before = image.history_start(); before < count; ++before) {
    const auto raw = item_from<format::Operation>(image.slot(before));
    require(raw.number <= before + 1, "operation number");
    if (raw.number != before + 1) continue;  // Claimed, but the rank had not yet filled it.
    operations.push_back(operation_from(raw, arena, groups, later));
  }
  return operations;
}

}  // namespace ranktrace::analysis
