#include "record/contents.h"

#include <sys/mman.h>

#include <utility>

#include "common/files.h"
#include "common/text.h"

namespace ranktrace::record {

size_t Source::read(std::span<char> into, size_t offset) const {
  if (descriptor_ >= 0) return common::read_at(descriptor_, into, offset);
  const std::string_view part = common::slice(bytes_, offset, offset + into.size());
  std::copy(part.begin(), part.end(), into.begin());
  return part.size();
}

Memory::~Memory() {
  if (bytes_ != nullptr) munmap(bytes_, capacity_);
}

bool Memory::reserve(size_t size) {
  if (size <= capacity_) return true;
  // Room to spare costs nothing until it is touched, and the next record may be a little larger.
  const size_t capacity = size + size / 4;
  void* bytes = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (bytes == MAP_FAILED) return false;
  if (bytes_ != nullptr) munmap(bytes_, capacity_);
  bytes_ = static_cast<char*>(bytes);
  capacity_ = capacity;
  return true;
}

void Memory::swap(Memory& other) noexcept {
  std::swap(bytes_, other.bytes_);
  std::swap(capacity_, other.capacity_);
}

bool Contents::copy(const Source& source, size_t offset, size_t size) const {
  return offset + size <= source.size() &&
         source.read({memory.data() + offset, size}, offset) == size;
}

}  // namespace ranktrace::record
