#include "record/saved_copy.h"

#include <cstring>

#include "common/text.h"

namespace ranktrace::record {
namespace {

using format::Section;
using format::SectionKind;

size_t size_without_unused_end(const Table& table) {
  const size_t used = table.bytes.find_last_not_of('\0') + 1;
  return (used + table.item_size - 1) / table.item_size * table.item_size;
}

// Items keep their sizes and unknown sections stay, so that a later release finds all that it
// wrote.
format::Directory plan(const Contents& contents, size_t slots) {
  format::Directory directory{format::kMagic, format::kVersion};
  const auto add = [&](SectionKind kind, size_t item_size, size_t size) {
    directory.sections[directory.section_count++] = {kind, static_cast<uint32_t>(item_size), 0,
                                                     static_cast<uint32_t>(size), 0};
  };
  const auto add_single = [&](SectionKind kind, size_t known_size) {
    const size_t size = std::max(contents.table(kind).bytes.size(), known_size);
    add(kind, size, size);
  };
  add_single(SectionKind::header, sizeof(format::Header));
  add_single(SectionKind::control, sizeof(format::Control));
  const size_t slot_size = contents.table(SectionKind::operations).item_size;
  add(SectionKind::operations, slot_size, slots * slot_size);
  add(SectionKind::block_checksums, sizeof(uint64_t), count_blocks(slots) * sizeof(uint64_t));
  for (const SectionKind kind : {SectionKind::groups, SectionKind::throws}) {
    const Table table = contents.table(kind);
    add(kind, table.item_size, size_without_unused_end(table));
  }
  add(SectionKind::arena, 1, contents.table(SectionKind::arena).bytes.size());
  for (const Section& section : sections_of(contents.directory)) {
    if (!is_known(section.kind)) directory.sections[directory.section_count++] = section;
  }
  auto end = static_cast<uint32_t>(directory_size(directory.section_count));
  for (Section& section : std::span(directory.sections).first(directory.section_count)) {
    section.offset = end;
    end += section.size;
  }
  return directory;
}

void write_ring(const Contents& contents, uint64_t history_start, size_t slots, char* to) {
  const Table ring = contents.table(SectionKind::operations);
  for (uint64_t before = history_start; before < contents.header.operation_count; ++before) {
    std::memcpy(to + before % slots * ring.item_size, ring[before % ring.size()].data(),
                ring.item_size);
  }
}

void write_block_checksums(const Table& ring, char* to) {
  const size_t block_size = format::kSlotsInBlock * ring.item_size;
  for (size_t at = 0; at < ring.bytes.size(); at += block_size, to += sizeof(uint64_t)) {
    const uint64_t checksum = checksum_of(common::slice(ring.bytes, at, at + block_size));
    std::memcpy(to, &checksum, sizeof checksum);
  }
}

}  // namespace

bool turn_into_saved_copy(Contents& contents, uint64_t history_start, Unwinder* unwinder) {
  const size_t slots = std::max<uint64_t>(contents.header.operation_count - history_start, 1);
  format::Directory directory = plan(contents, slots);
  Memory memory;
  if (!memory.reserve(end_of_sections(directory))) return false;
  const auto place_of = [&](SectionKind kind) {
    return memory.data() + find_section(directory, kind).offset;
  };
  const auto sections = std::span(directory.sections).first(directory.section_count);

  // The unknown ones come last in the copy, in their order. Several may be of one kind.
  const Section* next_unknown = &directory.sections[static_cast<size_t>(format::kLastSectionKind)];
  for (const Section& old : sections_of(contents.directory)) {
    if (old.kind == SectionKind::operations || old.kind == SectionKind::block_checksums) continue;
    const Section copy = is_known(old.kind) ? find_section(directory, old.kind) : *next_unknown++;
    std::memcpy(memory.data() + copy.offset, contents.bytes_of(old).data(),
                std::min(old.size, copy.size));
  }
  std::memcpy(place_of(SectionKind::header), &contents.header, sizeof contents.header);
  std::memcpy(place_of(SectionKind::control), &contents.control, sizeof contents.control);
  write_ring(contents, history_start, slots, place_of(SectionKind::operations));

  remove_raw_memory(
      {place_of(SectionKind::arena), find_section(directory, SectionKind::arena).size}, unwinder);
  contents.memory.swap(memory);
  contents.directory = directory;
  write_block_checksums(
      contents.table(SectionKind::operations),
      contents.memory.data() + find_section(directory, SectionKind::block_checksums).offset);
  for (Section& section : sections) section.checksum = checksum_of(contents.bytes_of(section));
  directory.seal = seal_of(directory);
  contents.directory = directory;
  std::memcpy(contents.memory.data(), &directory, directory_size(directory.section_count));
  return true;
}

}  // namespace ranktrace::record
