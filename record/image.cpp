#include "record/image.h"

#include <sys/stat.h>

#include <cstring>
#include <utility>

#include "common/clock.h"
#include "common/files.h"
#include "record/format_1.h"
#include "record/saved_copy.h"

namespace ranktrace::record {
namespace {

using format::Section;
using format::SectionKind;

bool is_under_way(std::string_view slot) {
  const auto operation = item_from<format::Operation>(slot);
  return operation.number != 0 && operation.state < State::completed;
}

LoadResult load_checked(const Source& source, const Contents& contents, const Section& section) {
  if (!contents.copy(source, section.offset, section.size)) return LoadResult::truncated;
  return checksum_of(contents.bytes_of(section)) == section.checksum ? LoadResult::ok
                                                                     : LoadResult::damaged;
}

void decode_header_and_control(Contents& contents) {
  contents.header = item_from<format::Header>(contents.table(SectionKind::header).bytes);
  contents.control = item_from<format::Control>(contents.table(SectionKind::control).bytes);
}

LoadResult load_saved_without_ring(const Source& source, Contents& contents) {
  for (const Section& section : sections_of(contents.directory)) {
    if (section.kind == SectionKind::operations) continue;
    if (const LoadResult result = load_checked(source, contents, section); result != LoadResult::ok)
      return result;
  }
  decode_header_and_control(contents);
  return LoadResult::ok;
}

// A copy takes a slot's bytes in any order, so it may join a new number to old fields. A slot
// counts only if its number was already there in an earlier copy, which lies behind the last
// section.
bool copy_live_ring(const Source& source, const Contents& contents, const Section& ring) {
  char* const earlier = contents.memory.data() + end_of_sections(contents.directory);
  if (source.read({earlier, ring.size}, ring.offset) != ring.size ||
      !contents.copy(source, ring.offset, ring.size))
    return false;
  constexpr size_t kNumberSize = sizeof format::Operation::number;
  char* const later = contents.memory.data() + ring.offset;
  for (size_t at = 0; at < ring.size; at += ring.item_size) {
    if (std::memcmp(earlier + at, later + at, kNumberSize) != 0)
      std::memset(later + at, 0, kNumberSize);
  }
  return true;
}

// A rank may have written an entry's head after it was copied, and its payload before that was. Raw
// memory without its head would not be recognized.
void copy_late_heads(const Source& source, const Contents& contents, const Section& arena) {
  format::Ref after_blank = 0;
  for_each_entry(contents.bytes_of(arena), [&](format::Ref ref, format::Entry entry) {
    if (entry.kind != format::EntryKind{}) return;
    if (ref != after_blank) (void)contents.copy(source, arena.offset + ref, sizeof entry);
    after_blank = ref + sizeof entry;
  });
}

// The tables come first, then the header, then the arena. The header then says which slots a live
// rank overwrote meanwhile, and covers every entry that the tables refer to.
LoadResult load_live(const Source& source, Contents& contents) {
  const auto sections =
      std::span(contents.directory.sections).first(contents.directory.section_count);
  const auto copy = [&](const Section& section) {
    return section.kind == SectionKind::operations
               ? copy_live_ring(source, contents, section)
               : contents.copy(source, section.offset, section.size);
  };
  Section* arena = nullptr;
  for (Section& section : sections) {
    if (section.kind == SectionKind::arena) {
      arena = &section;
    } else if (section.kind != SectionKind::header && !copy(section)) {
      return LoadResult::truncated;
    }
  }
  if (!copy(find_section(contents.directory, SectionKind::header))) return LoadResult::truncated;
  decode_header_and_control(contents);
  format::Header& header = contents.header;
  // A record with the time of a copy has lost its seal.
  if (header.copy_time != 0 || arena == nullptr || header.arena_used > arena->size)
    return LoadResult::damaged;
  header.copy_time = common::now();
  arena->size = header.arena_used;
  arena->item_size = 1;
  if (!copy(*arena)) return LoadResult::truncated;
  copy_late_heads(source, contents, *arena);
  return LoadResult::ok;
}

LoadResult load_directory(const Source& source, format::Directory& directory) {
  directory = {};
  const size_t size = source.read_start(directory);
  const size_t magic_size = std::min(size, format::kMagic.size());
  if (std::memcmp(&directory.magic, &format::kMagic, magic_size) != 0) return LoadResult::foreign;
  if (size < directory_size(0)) return LoadResult::truncated;
  if (directory.version > format::kVersion) return LoadResult::newer;
  if (directory.version == format_1::kVersion) return LoadResult::ok;
  if (size < directory_size(sections_of(directory).size())) return LoadResult::truncated;
  if (directory.version != format::kVersion || !is_sound(directory) ||
      (directory.seal != 0 && directory.seal != seal_of(directory)))
    return LoadResult::damaged;
  return source.size() < end_of_sections(directory) ? LoadResult::truncated : LoadResult::ok;
}

}  // namespace

// Doubles the history for as long as its oldest quarter has unfinished work, or lies after some.
template <typename Fetch>
void Image::choose_history(uint32_t history, Fetch fetch) {
  const uint64_t count = header().operation_count;
  history_start_ = count;
  for (uint64_t wanted = history; wanted != 0 && is_shortened(); wanted *= 2) {
    const uint64_t start = count - std::min(wanted, count - ring_start());
    fetch(start, std::exchange(history_start_, start));
    if (!is_shortened()) break;
    const uint64_t unfinished = header().progress.oldest_unfinished;
    bool reaches_further = unfinished != 0 && unfinished <= start + wanted / 4 + 1;
    for (uint64_t step = 0; step < std::min(wanted / 4 + 1, count - start); ++step)
      reaches_further = reaches_further || is_under_way(slot(start + step));
    if (!reaches_further) break;
  }
}

// The blocks with the operations that have from `start` to before `end` others before them.
LoadResult Image::load_blocks(const Source& source, uint64_t start, uint64_t end) {
  const Section ring = find_section(directory(), SectionKind::operations);
  const Table checksums = table(SectionKind::block_checksums);
  for (uint64_t left = end - start; left > 0;) {
    const size_t slot = (end - left) % ring_.size();
    const size_t block = slot / format::kSlotsInBlock;
    const size_t first = block * format::kSlotsInBlock;
    const size_t count = std::min<size_t>(format::kSlotsInBlock, ring_.size() - first);
    const Section part{.offset = static_cast<uint32_t>(ring.offset + first * ring.item_size),
                       .size = static_cast<uint32_t>(count * ring.item_size),
                       .checksum = item_from<uint64_t>(checksums[block])};
    if (const LoadResult result = load_checked(source, contents_, part); result != LoadResult::ok)
      return result;
    left -= std::min<uint64_t>(left, first + count - slot);
  }
  return LoadResult::ok;
}

LoadResult Image::load_saved_ring(const Source& source, uint32_t history) {
  const bool has_blocks = table(SectionKind::block_checksums).size() == count_blocks(ring_.size());
  const bool is_whole = !has_blocks || header().operation_count - ring_start() <= history;
  LoadResult result =
      is_whole ? load_checked(source, contents_, find_section(directory(), SectionKind::operations))
               : LoadResult::ok;
  choose_history(history, [&](uint64_t start, uint64_t end) {
    if (!is_whole && result == LoadResult::ok) result = load_blocks(source, start, end);
  });
  return result;
}

LoadResult Image::load_from(const Source& source, uint32_t history) {
  LoadResult result = load_directory(source, contents_.directory);
  if (result != LoadResult::ok) return result;
  const bool is_format_1 = directory().version == format_1::kVersion;
  const size_t spare = is_live() ? find_section(directory(), SectionKind::operations).size : 0;
  if (is_format_1) {
    result = format_1::load(source, contents_);
  } else if (!contents_.memory.reserve(end_of_sections(directory()) + spare)) {
    result = LoadResult::unreadable;
  } else {
    result = is_live() ? load_live(source, contents_) : load_saved_without_ring(source, contents_);
  }
  if (result != LoadResult::ok) return result;
  ring_ = table(SectionKind::operations);
  if (!is_format_1 && !is_live()) return load_saved_ring(source, history);
  shorten(history);
  return LoadResult::ok;
}

LoadResult Image::load(const char* path, uint32_t history) {
  const common::File file(path, O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (!file || fstat(file.descriptor(), &status) != 0) return LoadResult::unreadable;
  if (!S_ISREG(status.st_mode)) return LoadResult::foreign;
  return load_from(Source(file.descriptor(), status.st_size), history);
}

LoadResult Image::load_bytes(std::string_view bytes, uint32_t history) {
  return load_from(Source(bytes), history);
}

void Image::shorten(uint32_t history) {
  choose_history(history, [](uint64_t /*start*/, uint64_t /*end*/) {});
}

std::string_view Image::seal(Unwinder* unwinder) {
  if (!turn_into_saved_copy(contents_, history_start_, unwinder)) return {};
  ring_ = table(SectionKind::operations);
  return {contents_.memory.data(), end_of_sections(directory())};
}

bool Image::save(std::string_view path, Unwinder* unwinder) {
  const std::string_view bytes = seal(unwinder);
  return !bytes.empty() && common::replace_file(path, bytes);
}

uint64_t Image::ring_start() const {
  return header().operation_count - std::min<uint64_t>(header().operation_count, ring_.size());
}

}  // namespace ranktrace::record
