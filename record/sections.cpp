#include "record/sections.h"

#include "common/hash.h"

namespace ranktrace::record {
namespace {

using format::Section;
using format::SectionKind;

// Tiny items would let a small file stand for a huge number of them.
uint32_t least_item_size(SectionKind kind) {
  switch (kind) {
    case SectionKind::operations: return offsetof(format::Operation, stream);
    case SectionKind::groups:
    case SectionKind::throws: return 32;
    default: return 1;
  }
}

// A copy has every known section, and must have room for the unknown ones too.
bool can_be_copied(const format::Directory& directory) {
  const auto sections = sections_of(directory);
  const size_t unknown = std::count_if(sections.begin(), sections.end(),
                                       [](const Section& each) { return !is_known(each.kind); });
  return unknown + static_cast<size_t>(format::kLastSectionKind) <= directory.sections.size();
}

}  // namespace

Section find_section(const format::Directory& directory, SectionKind kind) {
  for (const Section& section : sections_of(directory)) {
    if (section.kind == kind) return section;
  }
  return {.kind = kind, .item_size = least_item_size(kind)};
}

size_t end_of_sections(const format::Directory& directory) {
  const auto sections = sections_of(directory);
  return sections.empty() ? 0 : size_t{sections.back().offset} + sections.back().size;
}

bool is_sound(const format::Directory& directory) {
  uint64_t end = directory_size(directory.section_count);
  uint64_t kinds_seen = 0;
  for (const Section& section : sections_of(directory)) {
    const uint64_t bit = is_known(section.kind) ? 1ULL << static_cast<uint32_t>(section.kind) : 0;
    if (section.offset < end || (kinds_seen & bit) != 0 ||
        section.item_size < least_item_size(section.kind) || section.size % section.item_size != 0)
      return false;
    kinds_seen |= bit;
    end = uint64_t{section.offset} + section.size;
  }
  return directory.section_count <= directory.sections.size() && end <= format::kMaxFileSize &&
         find_section(directory, SectionKind::header).size != 0 &&
         find_section(directory, SectionKind::operations).size != 0 && can_be_copied(directory);
}

uint64_t checksum_of(std::string_view bytes) { return common::mix_text(0, bytes) | 1U; }

uint64_t seal_of(format::Directory directory) {
  directory.seal = 0;
  return checksum_of(
      {reinterpret_cast<const char*>(&directory), directory_size(sections_of(directory).size())});
}

}  // namespace ranktrace::record
