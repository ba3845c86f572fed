// Makes records that no writer of this release would, with valid checksums.
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "common/text.h"
#include "record/sections.h"

namespace ranktrace::record {

// Sets the checksums and the seal from whatever the directory now says.
inline void reseal(std::string& bytes) {
  auto directory = item_from<format::Directory>(bytes);
  const size_t count = sections_of(directory).size();
  for (format::Section& section : std::span(directory.sections).first(count)) {
    section.checksum =
        checksum_of(common::slice(bytes, section.offset, size_t{section.offset} + section.size));
  }
  directory.seal = seal_of(directory);
  std::memcpy(bytes.data(), &directory, std::min(directory_size(count), bytes.size()));
}

struct LooseSection {
  format::SectionKind kind;
  uint32_t item_size;
  std::string bytes;

  bool operator==(const LooseSection&) const = default;
};

inline std::vector<LooseSection> take_apart(std::string_view bytes) {
  const auto directory = item_from<format::Directory>(bytes);
  std::vector<LooseSection> sections;
  for (const format::Section& each : sections_of(directory))
    sections.push_back(
        {each.kind, each.item_size, std::string(bytes.substr(each.offset, each.size))});
  return sections;
}

// It leaves the checksums of the ring's blocks out, which a record may lack.
inline std::string put_together(std::vector<LooseSection> sections) {
  std::erase_if(sections, [](const LooseSection& each) {
    return each.kind == format::SectionKind::block_checksums;
  });
  format::Directory directory{format::kMagic, format::kVersion};
  std::string bytes(directory_size(sections.size()), '\0');
  for (const LooseSection& each : sections) {
    directory.sections[directory.section_count++] = {each.kind, each.item_size,
                                                     static_cast<uint32_t>(bytes.size()),
                                                     static_cast<uint32_t>(each.bytes.size())};
    bytes += each.bytes;
  }
  std::memcpy(bytes.data(), &directory, directory_size(sections.size()));
  reseal(bytes);
  return bytes;
}

}  // namespace ranktrace::record
