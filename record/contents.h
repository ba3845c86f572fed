// Where a record's bytes come from, and the memory that they are read into.
#pragma once

#include <span>
#include <string_view>

#include "record/sections.h"

namespace ranktrace::record {

// A file, or bytes in memory.
class Source {
 public:
  Source(int descriptor, size_t size) : descriptor_(descriptor), size_(size) {}
  explicit Source(std::string_view bytes) : bytes_(bytes), size_(bytes.size()) {}

  [[nodiscard]] size_t size() const { return size_; }

  // Returns how many bytes there were.
  [[nodiscard]] size_t read(std::span<char> into, size_t offset) const;

  template <typename Item>
  [[nodiscard]] size_t read_start(Item& item) const {
    return read({reinterpret_cast<char*>(&item), sizeof item}, 0);
  }

 private:
  int descriptor_ = -1;
  std::string_view bytes_;
  size_t size_;
};

// Mapped, since a signal handler may not use the heap.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  // It may lose what it held. False, with errno set, on failure.
  [[nodiscard]] bool reserve(size_t size);
  void swap(Memory& other) noexcept;

  [[nodiscard]] char* data() const { return bytes_; }

 private:
  char* bytes_ = nullptr;
  size_t capacity_ = 0;
};

// Each section lies in `memory` where the directory says. The header and the control page are also
// here in this release's form, and only that form is kept up to date.
struct Contents {
  format::Directory directory{};
  format::Header header{};
  format::Control control{};
  Memory memory;

  // To the same offset. False if the source lacks some of the bytes.
  [[nodiscard]] bool copy(const Source& source, size_t offset, size_t size) const;

  [[nodiscard]] std::string_view bytes_of(const format::Section& section) const {
    return {memory.data() + section.offset, section.size};
  }
  [[nodiscard]] Table table(format::SectionKind kind) const {
    const format::Section section = find_section(directory, kind);
    return {bytes_of(section), section.item_size};
  }
};

}  // namespace ranktrace::record
