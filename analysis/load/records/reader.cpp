#include "analysis/load/records/reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "analysis/load/records/arena.h"
#include "analysis/load/records/gpu_reader.h"
#include "common/files.h"
#include "record/image.h"

namespace ranktrace::analysis {
namespace {

void check_header(const format::Header& header) {
  const format::Identity& identity = header.identity;
  require(identity.rank >= 0 && identity.rank < identity.world_size &&
              identity.world_size <= format::kMaxRanks && identity.role <= Role::worker &&
              is_known(identity.launcher),
          "identity");
  require(is_known(header.end.how) && header.error_count <= header.errors.size(), "header");
  require(std::min({header.copy_time, header.stop.time, header.end.time, header.end.shutdown_time,
                    header.observed.death_time, header.observed.launcher_kill_time,
                    header.observed.launcher_death_time, header.watch.stopped_time}) >= 0,
          "time");
}

bool is_sound(const format::Operation& raw) {
  const auto sound = [](const format::Buffer& buffer) {
    return is_known(buffer.element) && is_known(buffer.storage);
  };
  return is_known(raw.tag.kind) && is_known(raw.tag.reduction) && is_known(raw.state) &&
         is_known(raw.start_on_gpu) && is_known(raw.runtime) && sound(raw.tag.send) &&
         sound(raw.tag.receive) && raw.parent_distance < raw.number && raw.start_time >= 0 &&
         raw.end_time >= 0;
}

std::vector<Operation> read_operations(const record::Image& image, Arena& arena) {
  const uint64_t count = image.header().operation_count;
  std::vector<Operation> operations;
  operations.reserve(count - image.history_start());
  for (uint64_t before = image.history_start(); before < count; ++before) {
    format::Operation raw{};
    image.slot(before).copy(reinterpret_cast<char*>(&raw), sizeof raw);
    require(raw.number <= before + 1, "operation number");
    if (raw.number != before + 1) continue;  // Claimed, but the rank had not yet filled it.
    require(is_sound(raw), "operation");
    const uint64_t parent = raw.parent_distance == 0 ? 0 : raw.number - raw.parent_distance;
    operations.push_back({raw.number, parent, raw.group, raw.sequence, raw.start_time, raw.end_time,
                          raw.tag, raw.thread, raw.state, raw.runtime, arena.text(raw.name),
                          arena.stack(raw.site), arena.error(raw.handling), raw.stream,
                          raw.start_on_gpu, true, raw.gpu_start_time, raw.graph});
  }
  return operations;
}

std::vector<Group> read_groups(std::string_view bytes, Arena& arena) {
  std::vector<Group> groups;
  while (!bytes.empty()) {
    const auto raw = take<format::Group>(bytes);
    if (raw.id == 0) continue;
    require(is_known(raw.runtime), "group");
    groups.push_back({raw.id, raw.collectives, raw.setups, raw.digest, arena.text(raw.name),
                      arena.members(raw.members), arena.members(raw.remote_members), raw.size,
                      raw.runtime, raw.flags, raw.own_rank});
  }
  return groups;
}

std::vector<ThrowSite> read_throws(std::string_view bytes, Arena& arena) {
  std::vector<ThrowSite> sites;
  while (!bytes.empty()) {
    const auto raw = take<format::ThrowSite>(bytes);
    if (raw.count == 0) continue;
    sites.push_back({arena.text(raw.type), arena.stack(raw.stack), raw.count, raw.reached_python,
                     raw.first_position, raw.last_position});
  }
  return sites;
}

void read_watch(const format::Watch& watch, Arena& arena, Record& record) {
  for (size_t slot = 0; slot < watch.snapshots.size(); ++slot) {
    const format::Snapshot& raw = watch.snapshots[slot];
    if (raw.time <= 0) continue;
    const bool has_copy = (raw.flags & format::kHasNativeCopy) != 0;
    record.snapshots[slot] = {
        raw.time,
        raw.position,
        raw.thread,
        raw.flags,
        arena.stack(arena.if_copied(raw.stack)),
        arena.machine_state(has_copy ? arena.if_copied(raw.machine_state) : 0)};
  }
  for (const format::Ref sample : watch.samples) {
    if (auto stack = arena.stack(arena.if_copied(sample)))
      record.samples.push_back(std::move(stack));
  }
}

Record decode(const record::Image& image, StackPool& pool) {
  const format::Header& header = image.header();
  Arena arena(image.section(header.layout.arena), pool);

  Record record;
  record.is_shortened = image.is_shortened();
  record.features = header.features;
  record.seal = header.seal;
  record.copy_time = header.copy_time;
  record.identity = header.identity;
  record.stop = header.stop;
  record.end = header.end;
  record.observed = header.observed;
  record.dropped = header.dropped;
  record.meeting = header.meeting;
  record.steps = header.steps;
  record.operation_count = header.operation_count;
  record.finalize_count = header.finalize_count;
  record.reports_wanted = header.reports_wanted;
  record.reports_printed = header.reports_printed;
  record.samples_wanted = header.watch.samples_wanted;
  record.stopped_time = header.watch.stopped_time;
  record.stall_time = header.watch.stall_time;
  record.stored_operations = header.layout.operations.size / image.slot_size();
  record.host = text_in(header.identity.host);
  record.save_folder = arena.text(header.facts[format::kSaveFolder]);
  record.error_file = arena.text(header.facts[format::kErrorFile]);
  record.torch_folder = arena.text(header.facts[format::kTorchFolder]);
  record.start_folder = arena.text(header.facts[format::kStartFolder]);
  record.operations = read_operations(image, arena);
  record.groups = read_groups(image.section(header.layout.groups), arena);
  record.throws = read_throws(image.section(header.layout.throws), arena);
  for (uint32_t index = 0; index < header.error_count; ++index) {
    if (auto error = arena.error(header.errors[index])) record.errors.push_back(std::move(error));
  }
  record.exit_request = arena.error(header.exit_request);
  record.asked_about = arena.error(header.asked_about);
  record.asked_about_entry = header.asked_about;
  record.gpu = read_gpu(header.gpu, arena);
  record.gpu.calls_under_way = header.watch.cuda_calls;
  read_watch(header.watch, arena, record);
  return record;
}

}  // namespace

void check_result(record::LoadResult result, const record::Image& image) {
  switch (result) {
    case record::LoadResult::ok: return;
    case record::LoadResult::unreadable:
      throw record::ReadError(std::string("cannot be read: ") + std::strerror(errno));
    case record::LoadResult::foreign: throw record::ReadError("this is not a ranktrace record");
    case record::LoadResult::newer:
      throw record::ReadError("the record has format version " +
                              std::to_string(image.header().version) +
                              ", newer than this ranktrace reads (" +
                              std::to_string(format::kVersion) + "); upgrade ranktrace");
    case record::LoadResult::truncated:
      throw record::ReadError("the record is truncated; copy it again");
    case record::LoadResult::damaged:
      throw record::ReadError("the record is damaged: its bytes changed after it was written");
  }
}

std::string read_file(const std::string& path, size_t limit) {
  const common::File file(path.c_str(), O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (!file || fstat(file.descriptor(), &status) != 0)
    throw record::ReadError(std::string("cannot be read: ") + std::strerror(errno));
  if (static_cast<size_t>(status.st_size) > limit)
    throw record::ReadError("it is larger than the limit of " + std::to_string(limit >> 20) +
                            " MiB");
  std::string bytes(status.st_size, '\0');
  bytes.resize(common::read_at(file.descriptor(), bytes, 0));
  return bytes;
}

template <typename Load>
Record Reader::read_with(Load load, const std::string& path) {
  const auto history = [&] { return history_.value_or(record::affordable_history(world_size_)); };
  // The job's size is in the record, so the first of a job is loaded twice.
  for (int pass = 0; pass < 2; ++pass) {
    const uint32_t loaded = history();
    check_result(load(loaded), image_);
    check_header(image_.header());
    world_size_ = image_.header().identity.world_size;
    if (history() == loaded) break;
  }
  Record record = decode(image_, pool_);
  record.path = path;
  return record;
}

Record Reader::read(const std::string& path) {
  return read_with([&](uint32_t history) { return image_.load(path.c_str(), history); }, path);
}

Record Reader::read(std::string_view bytes, const std::string& path) {
  return read_with([&](uint32_t history) { return image_.load_bytes(bytes, history); }, path);
}

}  // namespace ranktrace::analysis
