#include "record/format_1.h"

#include <csignal>
#include <cstring>

#include "common/clock.h"

namespace ranktrace::record::format_1 {
namespace {

using format::SectionKind;

bool is_sound(const Layout& layout) {
  uint64_t end = kHeaderSize;
  for (const Part& part : {layout.operations, layout.groups, layout.throws, layout.arena}) {
    if (part.offset != end) return false;
    end += part.size;
  }
  return end <= format::kMaxFileSize && layout.operations.size >= kOperationSize &&
         layout.groups.size % 64 == 0 && layout.throws.size % 40 == 0;
}

format::Directory directory_of(const Header& old) {
  const auto section = [](SectionKind kind, uint32_t item_size, Part part) {
    return format::Section{kind, item_size, part.offset, part.size, 0};
  };
  return {old.magic,
          old.version,
          4,
          old.seal,
          {section(SectionKind::operations, kOperationSize, old.layout.operations),
           section(SectionKind::groups, 64, old.layout.groups),
           section(SectionKind::throws, 40, old.layout.throws),
           section(SectionKind::arena, 1, {old.layout.arena.offset, old.arena_used})}};
}

// Its watcher noted the end of a hanging job as a request that nobody can record.
bool was_ended_by_watcher(const Header& old) { return old.stop.signal == SIGKILL; }

format::Header header_of(const Header& old) {
  return {.copy_time = old.copy_time,
          .features = old.features,
          .identity = old.identity,
          .stop = was_ended_by_watcher(old) ? format::StopRequest{} : old.stop,
          .end = old.end,
          .observed = old.observed,
          .dropped = old.dropped,
          .facts = old.facts,
          .errors = old.errors,
          .error_count = old.error_count,
          .exit_request = old.exit_request,
          .reports_wanted = old.reports_wanted,
          .replies_printed = old.replies_printed,
          .reports_printed = old.reports_printed,
          .finalize_count = old.finalize_count,
          .missing_storage_count = old.missing_storage_count,
          .arena_used = old.arena_used,
          .meeting = old.meeting,
          .operation_count = old.operation_count,
          .gpu = old.gpu,
          .watch = {.cuda_calls = old.watch.cuda_calls,
                    .stopped_time = old.watch.stopped_time,
                    .stall_time = old.watch.stall_time,
                    .snapshots = old.watch.snapshots,
                    .samples = old.watch.samples},
          .steps = old.steps};
}

format::Control control_of(const Header& old) {
  return {.bell = old.watch.bell,
          .snapshots_wanted = old.watch.snapshots_wanted,
          .snapshots_taken = old.watch.snapshots_taken,
          .samples_wanted = old.watch.samples_wanted,
          .samples_taken = old.watch.samples_taken,
          .may_signal = old.watch.may_signal,
          .asked_about = old.asked_about,
          .ends_job = old.watch.ends_job,
          .end_job_time = was_ended_by_watcher(old) ? old.stop.time : 0};
}

bool has_own_seal(const Header& old, char* bytes) {
  std::memset(bytes + offsetof(Header, seal), 0, sizeof old.seal);
  return old.seal == checksum_of({bytes, size_t{old.layout.arena.offset} + old.arena_used});
}

}  // namespace

LoadResult load(const Source& source, Contents& contents) {
  Header old{};
  if (source.read_start(old) < sizeof old) return LoadResult::truncated;
  const Layout layout = old.layout;
  if (!is_sound(layout)) return LoadResult::damaged;
  const size_t full_size = layout.arena.offset + layout.arena.size;
  const bool is_live = old.seal == 0 && old.copy_time == 0;
  if (is_live && source.size() < full_size) return LoadResult::truncated;
  if (!contents.memory.reserve(std::min(source.size(), full_size))) return LoadResult::unreadable;

  // As for any live record: the tables, then the header, then the arena.
  if (!contents.copy(source, 0, layout.arena.offset) ||
      (is_live && source.read_start(old) < sizeof old))
    return LoadResult::truncated;
  if (std::memcmp(&old.layout, &layout, sizeof layout) != 0 || old.arena_used > layout.arena.size)
    return LoadResult::damaged;
  if (is_live) old.copy_time = common::now();
  if (!contents.copy(source, layout.arena.offset, old.arena_used)) return LoadResult::truncated;
  if (!is_live && !has_own_seal(old, contents.memory.data())) return LoadResult::damaged;

  contents.directory = directory_of(old);
  contents.header = header_of(old);
  contents.control = control_of(old);
  return LoadResult::ok;
}

}  // namespace ranktrace::record::format_1
