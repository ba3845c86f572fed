#include "analysis/load/records/reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "analysis/load/records/arena.h"
#include "analysis/load/records/gpu_reader.h"
#include "analysis/load/records/interpreter_reader.h"
#include "analysis/load/records/operation_reader.h"
#include "analysis/load/records/value_reader.h"
#include "common/files.h"
#include "common/timing.h"
#include "record/image.h"

namespace ranktrace::analysis {
namespace {

using format::SectionKind;

void check_header(const record::Image& image) {
  const format::Header& header = image.header();
  const format::Identity& identity = header.identity;
  require(identity.rank >= 0 && identity.rank < identity.world_size &&
              identity.world_size <= format::kMaxRanks,
          "identity");
  require(header.error_count <= header.errors.size(), "header");
  require(std::min({header.copy_time, header.stop.time, header.end.time, header.end.shutdown_time,
                    header.observed.death_time, header.observed.launcher_kill_time,
                    header.observed.launcher_death_time, header.watch.stopped_time,
                    header.progress.give_up_time, header.progress.birth_time,
                    header.progress.nccl_poll_time, image.control().end_job_time}) >= 0,
          "time");
}

// To the rules, a job that the watcher has ended is one that its launcher has stopped.
format::StopRequest last_stop_of(const record::Image& image) {
  const format::Header& header = image.header();
  const int64_t ended = image.control().end_job_time;
  return ended > header.stop.time
             ? format::StopRequest{ended, SIGKILL, header.identity.launcher_pid}
             : header.stop;
}

// A process with a role that we do not know must not stand for a rank.
format::Identity read_identity(format::Identity identity, LaterParts& later) {
  identity.role = later.known_or(identity.role, Role::worker);
  identity.launcher = later.known_or(identity.launcher, record::Launcher::unknown);
  return identity;
}

std::vector<Group> read_groups(const record::Table& table, Arena& arena, LaterParts& later) {
  std::vector<Group> groups;
  for (size_t index = 0; index < table.size(); ++index) {
    auto raw = item_from<format::Group>(table[index]);
    if (raw.id == 0) continue;
    if (!later.knows(raw.runtime)) {
      raw.runtime = kNeutralRuntime;
      raw.flags |= format::kUnaligned | format::kLooseMessages;
    }
    if ((raw.flags & format::kHasUnfollowedGraph) != 0) raw.flags |= format::kUnaligned;
    groups.push_back({raw.id,
                      raw.collectives,
                      raw.setups,
                      raw.digest,
                      arena.text(raw.name),
                      arena.members(raw.members),
                      arena.members(raw.remote_members),
                      raw.size,
                      raw.runtime,
                      raw.flags,
                      raw.own_rank,
                      0,
                      raw.short_time_limit * timing::kSecond,
                      raw.argument_digest,
                      raw.omission_digest,
                      arena.shared_text(raw.maker),
                      arena.stack(raw.site),
                      later.known_or(raw.object, Object::communicator),
                      raw.traits,
                      raw.window_unit,
                      raw.window_size,
                      raw.locks,
                      raw.first_lock_peer});
  }
  return groups;
}

std::vector<ThrowSite> read_throws(const record::Table& table, Arena& arena) {
  std::vector<ThrowSite> sites;
  for (size_t index = 0; index < table.size(); ++index) {
    const auto raw = item_from<format::ThrowSite>(table[index]);
    if (raw.count == 0) continue;
    sites.push_back({arena.text(raw.type), arena.stack(raw.stack), raw.count, raw.reached_python,
                     raw.first_position, raw.last_position});
  }
  return sites;
}

// A rank writes them over in place, so a reference may lie beyond the copy.
std::vector<Remark> read_remarks(const format::Remarks& all, Arena& arena, LaterParts& later) {
  std::vector<Remark> remarks;
  for (const auto* table : {&all.misuses, &all.lapses}) {
    for (const format::Remark& raw : *table) {
      if (raw.count == 0 || !later.knows(raw.kind)) continue;
      remarks.push_back({raw.kind,
                         raw.count,
                         {.number = raw.position,
                          .start_time = std::max<int64_t>(raw.time, 0),
                          .name = arena.text(arena.if_copied(raw.name)),
                          .site = arena.stack(arena.if_copied(raw.site))}});
    }
  }
  return remarks;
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
    auto& state = record.snapshots[slot].machine_state;
    if (state && !state->is_raw() && state->frames.empty()) state = nullptr;
  }
  for (const format::Ref sample : watch.samples) {
    if (auto stack = arena.stack(arena.if_copied(sample)))
      record.samples.push_back(std::move(stack));
  }
}

void read_tally(const record::Image& image, Record& record) {
  const format::Tally& tally = image.header().tally;
  record.open_requests = tally.open_requests;
  record.poll_time = std::max<int64_t>(tally.poll_time, 0);
  record.open_groups = tally.open_groups;
  record.spin_start_time = std::max<int64_t>(tally.spin_start_time, 0);
  record.spin_time = std::max<int64_t>(tally.spin_time, 0);
  record.spinning_thread = tally.spinning_thread;
  record.has_forgotten_groups = tally.forgotten_groups != record::Balance{};
  record.group_balance = tally.forgotten_groups;
  const record::Table groups = image.table(SectionKind::groups);
  for (size_t index = 0; index < groups.size(); ++index)
    record::add_to(record.group_balance,
                   record::balance_of(item_from<format::Group>(groups[index])));
}

Pace read_pace(const format::Pace& raw, Arena& arena) {
  Pace pace{{},
            arena.stack(arena.if_copied(raw.collection_site)),
            arena.stack(arena.if_copied(raw.loader_site))};
  if (const auto& [first, last] = raw.core_waits; first.time > 0 && last.time > first.time) {
    pace.starved_share = (static_cast<double>(last.total) - static_cast<double>(first.total)) /
                         static_cast<double>(last.time - first.time);
  }
  arena.for_each_item<format::Moment>(raw.moments, format::EntryKind::moments,
                                      [&](const format::Moment& moment) {
                                        if (moment.time > 0 && moment.waited >= 0)
                                          pace.moments.push_back(moment);
                                      });
  std::ranges::sort(pace.moments, {}, &format::Moment::time);
  return pace;
}

template <typename Item>
void keep_latest(std::vector<Item>& items, size_t count) {
  if (items.size() > count) items = std::vector<Item>(items.end() - count, items.end());
}

// These tables would take many times the room of the operations that a large job can afford.
void keep_what_is_affordable(Record& record, uint32_t history) {
  constexpr uint32_t kEnoughForStraggler = 32;
  if (record.identity.world_size <= record::kMostRanksReadInFull ||
      history == record::kWholeHistory)
    return;
  keep_latest(record.pace.moments, std::max(history, kEnoughForStraggler));
  keep_latest(record.gpu.checkpoints, std::max(history, kEnoughForStraggler));
  if (record.gpu.fault) return;
  keep_latest(record.gpu.launches, 0);
  keep_latest(record.gpu.launches_before_halt, 0);
}

Record decode(const record::Image& image, StackPool& pool) {
  const format::Header& header = image.header();
  const format::Control& control = image.control();
  LaterParts later;
  for (const format::Section& section : record::sections_of(image.directory())) {
    if (!record::is_known(section.kind)) later.add();
  }
  Arena arena(image.table(SectionKind::arena).bytes, pool, later,
              (header.features & format::kSummary) != 0);

  Record record;
  record.is_shortened = image.is_shortened();
  record.features = header.features;
  record.command = header.command;
  record.seal = image.directory().seal;
  record.copy_time = header.copy_time;
  record.identity = read_identity(header.identity, later);
  record.stop = last_stop_of(image);
  record.end = header.end;
  record.end.how = later.known_or(header.end.how, Ending::none);
  record.observed = header.observed;
  record.dropped = header.dropped;
  record.meeting = header.meeting;
  record.steps = header.steps;
  record.operation_count = header.operation_count;
  record.failed_operations = header.failed_operations;
  record.finalize_count = header.finalize_count;
  record.reports_wanted = header.reports_wanted;
  record.reports_printed = header.reports_printed;
  record.samples_wanted = control.samples_wanted;
  record.had_unanswered_stop = header.watch.had_unanswered_stop != 0;
  record.stopped_time = header.watch.stopped_time;
  record.stall_time = header.watch.stall_time;
  record.stored_operations = image.table(SectionKind::operations).size();
  record.host = text_in(header.identity.host);
  // Anybody may have sent a summary, so it names no place that we would write to or call.
  if (!record.is_summary()) {
    record.save_folder = arena.text(header.facts[format::kSaveFolder]);
    record.error_file = arena.text(header.facts[format::kErrorFile]);
    record.store_address = arena.text(header.facts[format::kStoreAddress]);
  }
  record.torch_folder = arena.text(header.facts[format::kTorchFolder]);
  record.start_folder = arena.text(header.facts[format::kStartFolder]);
  record.launched_at = arena.stack(header.facts[format::kLaunchStack]);
  record.groups = read_groups(image.table(SectionKind::groups), arena, later);
  record.operations = read_operations(image, arena, record.groups, later);
  record.throws = read_throws(image.table(SectionKind::throws), arena);
  record.remarks = read_remarks(header.remarks, arena, later);
  for (uint32_t index = 0; index < header.error_count; ++index) {
    if (auto error = arena.error(header.errors[index])) record.errors.push_back(std::move(error));
  }
  record.exit_request = arena.error(header.exit_request);
  record.asked_about = arena.error(control.asked_about);
  record.asked_about_entry = control.asked_about;
  record.gpu = read_gpu(header, record.operations, arena, later);
  if (image.table(SectionKind::header).bytes.size() < offsetof(format::Header, tally))
    infer_gpu_progress(record);
  record.interpreter = read_interpreter(header, arena);
  record.values = read_values(header.values, arena, later);
  record.pace = read_pace(header.pace, arena);
  read_watch(header.watch, arena, record);
  read_tally(image, record);
  record.unknown_parts = later.count();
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
                              std::to_string(image.directory().version) +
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
    check_header(image_);
    world_size_ = image_.header().identity.world_size;
    if (history() == loaded) break;
  }
  Record record = decode(image_, pool_);
  keep_what_is_affordable(record, history());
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
