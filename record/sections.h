// Finds, checks and takes apart the sections of a record. A signal handler may use all of it.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "record/format.h"

namespace ranktrace::record {

enum class LoadResult { ok, unreadable, foreign, newer, truncated, damaged };

constexpr bool is_known(format::SectionKind kind) {
  return kind >= format::SectionKind::header && kind <= format::kLastSectionKind;
}

constexpr size_t directory_size(size_t section_count) {
  return offsetof(format::Directory, sections) + section_count * sizeof(format::Section);
}

inline std::span<const format::Section> sections_of(const format::Directory& directory) {
  return {directory.sections.data(),
          std::min<size_t>(directory.section_count, directory.sections.size())};
}

// One without items if the record has none of that kind.
format::Section find_section(const format::Directory& directory, format::SectionKind kind);

// Where the last section ends.
size_t end_of_sections(const format::Directory& directory);

// Whether the sections lie in order within the limits, and those that must be there are.
bool is_sound(const format::Directory& directory);

// Neither is ever 0.
uint64_t checksum_of(std::string_view bytes);
uint64_t seal_of(format::Directory directory);

// The part of a longer item that this release knows, or a shorter one filled up with zeros.
template <typename Item>
Item item_from(std::string_view bytes) {
  Item item{};
  std::copy_n(bytes.data(), std::min(bytes.size(), sizeof item), reinterpret_cast<char*>(&item));
  return item;
}

struct Table {
  std::string_view bytes;
  size_t item_size;

  [[nodiscard]] size_t size() const { return bytes.size() / item_size; }
  std::string_view operator[](size_t index) const {
    return {bytes.data() + index * item_size, item_size};
  }
};

// Calls `visit` with each entry's reference and head, which it may change. An entry that was
// claimed and never written comes as a run of blank heads.
template <typename Visit>
void for_each_entry(std::string_view arena, Visit visit) {
  const auto head_at = [&](size_t ref) {
    return item_from<format::Entry>({&arena[ref], arena.size() - ref});
  };
  for (size_t ref = sizeof(format::Entry); ref + sizeof(format::Entry) <= arena.size();
       ref += sizeof(format::Entry) + (size_t{head_at(ref).size} + 7) / 8 * 8)
    visit(static_cast<format::Ref>(ref), head_at(ref));
}

}  // namespace ranktrace::record
