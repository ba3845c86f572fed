#include "analysis/load/summary/summary.h"

#include "analysis/knowledge/gist.h"
#include "analysis/load/frame_keeper.h"
#include "analysis/load/summary/entry_copier.h"
#include "record/bundle/pack.h"
#include "record/image.h"
#include "record/saved_copy.h"

namespace ranktrace::analysis {
namespace {

using format::EntryKind;
using format::SectionKind;
using record::bytes_of;

// Makes the summary of one sealed record. A field of the header goes into it only if it is named
// here.
class Summarizer {
 public:
  Summarizer(const record::Image& image, const Record& rank, Extent extent)
      : image_(image),
        old_(image.header()),
        rank_(rank),
        extent_(extent),
        arena_(image.table(SectionKind::arena).bytes, pool_, later_),
        copy_(rank, arena_) {}

  std::string make(format::Meeting meeting) {
    header_ = {.copy_time = old_.copy_time,
               .features = old_.features | format::kSummary,
               .identity = old_.identity,
               .meeting = meeting};
    if (extent_ == Extent::identity) return seal(std::string(sizeof(format::Operation), 0), {}, {});
    copy_facts();
    const std::string groups = copy_groups();
    const std::string ring = copy_operations();
    const std::string throws = copy_throws();
    copy_state();
    copy_errors();
    copy_gpu();
    copy_raises();
    copy_spells();
    if (extent_ == Extent::whole) copy_pace();
    return seal(ring, groups, throws);
  }

 private:
  // These tell the user's code from a library's.
  void copy_facts() {
    for (const format::Fact fact :
         {format::kTorchFolder, format::kStartFolder, format::kUserCode, format::kLibraryCode})
      header_.facts[fact] = copy_.text(old_.facts[fact]);
    header_.facts[format::kLaunchStack] = copy_.stack(old_.facts[format::kLaunchStack]);
    header_.interpreter.source_packages = copy_.text(old_.interpreter.source_packages);
  }

  template <typename Item, typename Change>
  std::string copy_table(SectionKind kind, Change change) {
    std::string items;
    const record::Table table = image_.table(kind);
    for (size_t index = 0; index < table.size(); ++index) {
      auto item = item_from<Item>(table[index]);
      if (change(item)) items += bytes_of(item);
    }
    return items;
  }

  std::string copy_groups() {
    return copy_table<format::Group>(SectionKind::groups, [&](format::Group& group) {
      if (group.id == 0) return false;
      group.name = copy_.text(group.name);
      group.members = copy_.members(group.members);
      group.remote_members = copy_.members(group.remote_members);
      group.maker = copy_.text(group.maker);
      group.site = copy_.stack(group.site);
      return true;
    });
  }

  std::string copy_throws() {
    return copy_table<format::ThrowSite>(SectionKind::throws, [&](format::ThrowSite& site) {
      if (site.count == 0) return false;
      site.type = copy_.text(site.type);
      site.stack = copy_.stack(site.stack);
      return true;
    });
  }

  std::string copy_operations() {
    constexpr uint64_t kExactlyTimed = 4;
    constexpr int64_t kCoarseTime = int64_t{1} << 20;
    return copy_table<format::Operation>(SectionKind::operations, [&](format::Operation& each) {
      if (each.number == 0) each = {};
      each.name = copy_.text(each.name);
      each.site = copy_.stack(each.site);
      each.handling = copy_.error(each.handling);
      each.captured_at = copy_.stack(each.captured_at);
      each.part = copy_.text(each.part);
      // The times of old work are all that sets equal ranks apart, and a millisecond will do.
      if (extent_ == Extent::recent && each.state == State::completed &&
          each.number + kExactlyTimed <= old_.operation_count) {
        for (int64_t* time : {&each.start_time, &each.end_time, &each.gpu_start_time})
          *time -= *time % kCoarseTime;
        each.collecting = each.loading = 0;
      }
      return true;
    });
  }

  void copy_state() {
    header_.operation_count = old_.operation_count;
    header_.failed_operations = old_.failed_operations;
    header_.finalize_count = old_.finalize_count;
    header_.stop = old_.stop;
    header_.end = old_.end;
    header_.observed = old_.observed;
    header_.dropped = old_.dropped;
    header_.steps = old_.steps;
    header_.interpreter.steps = old_.interpreter.steps;
    header_.tally = old_.tally;
    header_.remarks = old_.remarks;
    for (auto* remarks : {&header_.remarks.misuses, &header_.remarks.lapses}) {
      for (format::Remark& remark : *remarks) {
        remark.name = copy_.text(remark.name);
        remark.site = copy_.stack(remark.site);
      }
    }
    header_.watch = old_.watch;
    header_.watch.samples = {};
    for (format::Snapshot& snapshot : header_.watch.snapshots) {
      const bool has_frames = snapshot.time > 0 && (snapshot.flags & format::kHasNativeCopy) != 0;
      snapshot.stack = snapshot.time > 0 ? copy_.stack(snapshot.stack) : 0;
      snapshot.machine_state = has_frames ? copy_.frames(snapshot.machine_state) : 0;
    }
  }

  void copy_errors() {
    header_.error_count = old_.error_count;
    for (uint32_t index = 0; index < old_.error_count; ++index)
      header_.errors[index] = copy_.error(old_.errors[index]);
    header_.exit_request = copy_.error(old_.exit_request);
    header_.interpreter.failed_module = copy_.text(old_.interpreter.failed_module);
    header_.reports_wanted = old_.reports_wanted;
    header_.reports_printed = old_.reports_printed;
  }

  void copy_gpu() {
    const format::Gpu& gpu = old_.gpu;
    const bool has_launches =
        gpu.fault != 0 ||
        (extent_ == Extent::whole && rank_.identity.world_size <= record::kMostRanksReadInFull);
    header_.gpu = {.launch_count = gpu.launch_count,
                   .poll_time = gpu.poll_time,
                   .launches = has_launches ? copy_launches() : 0,
                   .first_failure = copy_.error(gpu.first_failure),
                   .last_failure = copy_.error(gpu.last_failure),
                   .fault = copy_.error(gpu.fault),
                   .devices = gpu.devices,
                   .xids = gpu.xids};
    const format::GpuProgress& progress = old_.progress;
    header_.progress = {.oldest_unfinished = progress.oldest_unfinished,
                        .give_up_time = progress.give_up_time,
                        .birth_time = progress.birth_time,
                        .nccl_poll_time = progress.nccl_poll_time,
                        .transport_failure = copy_.error(progress.transport_failure),
                        .health = progress.health};
  }

  format::Ref copy_launches() {
    if (arena_.is_none(old_.gpu.launches)) return 0;
    std::string items;
    for (auto bytes = arena_.entry(old_.gpu.launches, EntryKind::launches); !bytes.empty();) {
      auto launch = take<format::Launch>(bytes);
      const auto is_among = [&](const std::vector<Launch>& read) {
        return std::ranges::binary_search(read, launch.number, {}, &Launch::number);
      };
      if (!is_among(rank_.gpu.launches) && !is_among(rank_.gpu.launches_before_halt)) continue;
      launch.stream = launch.context = 0;
      launch.site = copy_.stack(launch.site);
      launch.kernel = copy_.stack(launch.kernel);
      launch.kernel_name = copy_.text(launch.kernel_name);
      items += bytes_of(launch);
    }
    return copy_.add(EntryKind::launches, items);
  }

  void copy_raises() {
    const format::Interpreter& old = old_.interpreter;
    if (arena_.is_none(arena_.if_copied(old.raises))) return;
    std::string items;
    for (auto bytes = arena_.entry(old.raises, EntryKind::raises); bytes.size() >= old.raise_size;
         bytes.remove_prefix(old.raise_size)) {
      auto raise = item_from<format::Raise>(bytes.substr(0, old.raise_size));
      if (raise.count == 0) continue;
      const Error error{.type = arena_.text(arena_.if_copied(raise.type)),
                        .message = text_in(std::exchange(raise.message, {}))};
      gist_of(rank_, error).copy(raise.message.data(), raise.message.size());
      raise.type = copy_.text(raise.type);
      raise.stack = copy_.stack(raise.stack);
      raise.handler_end = copy_.stack(raise.handler_end);
      items += bytes_of(raise);
    }
    header_.interpreter.raises = copy_.add(EntryKind::raises, items);
    header_.interpreter.raise_size = sizeof(format::Raise);
  }

  void copy_spells() {
    header_.values.checks = old_.values.checks;
    header_.values.scaler_updates = old_.values.scaler_updates;
    header_.values.spells = copy_.checked_table<format::Spell>(
        old_.values.spells, EntryKind::spells, [&](format::Spell& spell) {
          spell.first.name = copy_.text(spell.first.name);
          spell.first.site = copy_.stack(spell.first.site);
          spell.first.part = copy_.text(spell.first.part);
          spell.parameters = copy_.text(spell.parameters);
        });
  }

  void copy_pace() {
    header_.pace = old_.pace;
    header_.pace.moments = copy_.checked_table<format::Moment>(
        old_.pace.moments, EntryKind::moments, [](format::Moment& /*moment*/) {});
    header_.pace.collection_site = copy_.stack(old_.pace.collection_site);
    header_.pace.loader_site = copy_.stack(old_.pace.loader_site);
    header_.progress.checkpoints = copy_.checked_table<format::Checkpoint>(
        old_.progress.checkpoints, EntryKind::checkpoints, [&](format::Checkpoint& point) {
          point.name = copy_.text(point.name);
          point.site = copy_.stack(point.site);
        });
  }

  std::string seal(std::string_view ring, std::string_view groups, std::string_view throws) {
    header_.arena_used = copy_.bytes().size();
    record::Contents contents{.header = header_,
                              .control = {.end_job_time = image_.control().end_job_time}};
    if (!contents.memory.reserve(ring.size() + groups.size() + throws.size() + header_.arena_used))
      throw std::bad_alloc();
    const auto add = [&](SectionKind kind, size_t item_size, std::string_view bytes) {
      format::Directory& directory = contents.directory;
      const size_t offset = record::end_of_sections(directory);
      bytes.copy(contents.memory.data() + offset, bytes.size());
      directory.sections[directory.section_count++] = {kind, static_cast<uint32_t>(item_size),
                                                       static_cast<uint32_t>(offset),
                                                       static_cast<uint32_t>(bytes.size())};
    };
    add(SectionKind::operations, sizeof(format::Operation), ring);
    add(SectionKind::groups, sizeof(format::Group), groups);
    add(SectionKind::throws, sizeof(format::ThrowSite), throws);
    add(SectionKind::arena, 1, copy_.bytes());
    const uint64_t history_start = extent_ == Extent::identity ? 0 : image_.history_start();
    if (!record::turn_into_saved_copy(contents, history_start, nullptr)) throw std::bad_alloc();
    return {contents.memory.data(), record::end_of_sections(contents.directory)};
  }

  const record::Image& image_;
  const format::Header& old_;
  const Record& rank_;
  Extent extent_;
  StackPool pool_;
  LaterParts later_;
  Arena arena_;
  EntryCopier copy_;
  format::Header header_{};
};

uint32_t history_of(Extent extent, int world_size) {
  const uint32_t affordable = record::affordable_history(world_size);
  return extent == Extent::whole    ? affordable
         : extent == Extent::recent ? std::min(kRecentOperations, affordable)
                                    : 0;
}

}  // namespace

std::string summarize(std::span<const std::string> paths, Extent extent, format::Meeting meeting) {
  record::PackWriter pack;
  record::Image image;
  Reader reader;
  for (const std::string& path : paths) {
    try {
      check_result(image.load(path.c_str()), image);
      image.shorten(history_of(extent, image.header().identity.world_size));
      const Record rank = reader.read(image.seal(frame_keeper()), path);
      pack.add_merged(Summarizer(image, rank, extent).make(meeting));
    } catch (const record::ReadError&) {
      continue;  // The leader then finds the rank missing, and says so.
    }
  }
  return pack.finish();
}

}  // namespace ranktrace::analysis
