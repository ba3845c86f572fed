#include "record/image.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "common/clock.h"
#include "common/files.h"
#include "common/hash.h"
#include "common/text.h"

namespace ranktrace::record {
namespace {

bool is_sound(const format::Layout& layout) {
  uint64_t end = format::kHeaderSize;
  for (const auto& section : {layout.operations, layout.groups, layout.throws, layout.arena}) {
    if (section.offset != end) return false;
    end += section.size;
  }
  return end <= format::kMaxFileSize &&
         layout.operations.size >= sizeof(format::Operation::number) * 16;
}

char* map_memory(size_t size) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

bool is_under_way(std::string_view slot) {
  format::Operation operation{};
  std::memcpy(&operation, slot.data(), slot.size());
  return operation.number != 0 && operation.state < State::completed;
}

std::string_view without_unused_end(std::string_view table, size_t item_size) {
  const size_t used = table.find_last_not_of('\0') + 1;
  return common::slice(table, 0, (used + item_size - 1) / item_size * item_size);
}

}  // namespace

Image::~Image() {
  if (bytes_ != nullptr) munmap(bytes_, capacity_);
}

// Doubles the history for as long as its oldest quarter has unfinished work.
template <typename Fetch>
void Image::choose_history(uint32_t history, Fetch fetch) {
  const uint64_t count = header_.operation_count;
  history_start_ = count;
  for (uint64_t wanted = history; wanted != 0 && is_shortened(); wanted *= 2) {
    const uint64_t start = count - std::min(wanted, count - ring_start());
    fetch(start, std::exchange(history_start_, start));
    bool reaches_further = false;
    for (uint64_t step = 0; step < std::min(wanted / 4 + 1, count - start); ++step)
      reaches_further = reaches_further || is_under_way(slot(start + step));
    if (!reaches_further) break;
  }
}

template <typename Read>
LoadResult Image::load_from(Read read, size_t size, uint32_t history) {
  header_ = {};
  const size_t header_bytes = read(reinterpret_cast<char*>(&header_), 0, sizeof header_);
  const size_t magic_bytes = std::min(header_bytes, format::kMagic.size());
  if (std::memcmp(&header_.magic, &format::kMagic, magic_bytes) != 0) return LoadResult::foreign;
  if (header_bytes < sizeof header_) return LoadResult::truncated;
  if (header_.version > format::kVersion) return LoadResult::newer;
  const format::Layout layout = header_.layout;
  if (header_.version == 0 || !is_sound(layout) || ring_size() == 0) return LoadResult::damaged;
  if (size < layout.arena.offset) return LoadResult::truncated;
  const size_t full_size = layout.arena.offset + layout.arena.size;
  if (!reserve(std::min(size, full_size))) return LoadResult::unreadable;
  const auto copy = [&](size_t start, size_t end) {
    return end <= size && read(bytes_ + start, start, end - start) == end - start;
  };

  // Only a live record has no seal, and it has its full size.
  const bool is_live = header_.seal == 0 && header_.copy_time == 0;
  bool is_complete = !is_live || size >= full_size;
  if (is_live) {
    // The tables come first, then the header, then the arena. The header then says which slots a
    // live rank overwrote meanwhile, and covers every entry that the tables refer to.
    is_complete = is_complete && copy(0, layout.arena.offset) && copy(0, format::kHeaderSize);
    if (!is_complete) return LoadResult::truncated;
    std::memcpy(&header_, bytes_, sizeof header_);
    header_.copy_time = common::now();
  }
  if (std::memcmp(&header_.layout, &layout, sizeof layout) != 0 ||
      header_.arena_used > layout.arena.size) {
    return LoadResult::damaged;
  }
  if (!copy(is_live ? layout.arena.offset : layout.groups.offset, used_size()))
    return LoadResult::truncated;

  const bool is_whole = !is_live && header_.operation_count - ring_start() <= history;
  if (is_whole) is_complete = copy(0, layout.groups.offset);
  choose_history(history, [&](uint64_t start, uint64_t end) {
    while (!is_live && !is_whole && start < end) {
      const uint64_t run = std::min(end - start, ring_size() - start % ring_size());
      const size_t offset = layout.operations.offset + start % ring_size() * slot_size();
      is_complete = is_complete && copy(offset, offset + run * slot_size());
      start += run;
    }
  });
  if (!is_complete) return LoadResult::truncated;
  return !is_whole || header_.seal == compute_seal() ? LoadResult::ok : LoadResult::damaged;
}

LoadResult Image::load(const char* path, uint32_t history) {
  const common::File file(path, O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (!file || fstat(file.descriptor(), &status) != 0) return LoadResult::unreadable;
  if (!S_ISREG(status.st_mode)) return LoadResult::foreign;
  const auto read = [&](char* to, size_t offset, size_t size) {
    return common::read_at(file.descriptor(), {to, size}, offset);
  };
  return load_from(read, status.st_size, history);
}

LoadResult Image::load_bytes(std::string_view bytes, uint32_t history) {
  const auto read = [&](char* to, size_t offset, size_t size) {
    const std::string_view part = common::slice(bytes, offset, offset + size);
    std::copy(part.begin(), part.end(), to);
    return part.size();
  };
  return load_from(read, bytes.size(), history);
}

void Image::shorten(uint32_t history) {
  choose_history(history, [](uint64_t /*start*/, uint64_t /*end*/) {});
}

std::string_view Image::seal() {
  const uint64_t kept = std::max<uint64_t>(header_.operation_count - history_start_, 1);
  const format::Layout old = header_.layout;
  const size_t size = used_size();
  char* compact = map_memory(size);
  if (compact == nullptr) return {};
  for (uint64_t before = history_start_; before < header_.operation_count; ++before)
    std::memcpy(compact + format::kHeaderSize + before % kept * slot_size(), slot(before).data(),
                slot_size());

  const format::Section operations{format::kHeaderSize, static_cast<uint32_t>(kept * slot_size())};
  uint32_t end = operations.offset + operations.size;
  const auto append = [&](std::string_view part) {
    std::copy(part.begin(), part.end(), compact + end);
    const auto part_size = static_cast<uint32_t>(part.size());
    return format::Section{std::exchange(end, end + part_size), part_size};
  };
  format::Layout layout{operations,
                        append(without_unused_end(section(old.groups), sizeof(format::Group))),
                        append(without_unused_end(section(old.throws), sizeof(format::ThrowSite))),
                        append(section(old.arena))};
  layout.arena.size = old.arena.size;
  munmap(std::exchange(bytes_, compact), std::exchange(capacity_, size));
  header_.layout = layout;
  header_.seal = compute_seal();
  std::memcpy(bytes_, &header_, sizeof header_);
  return {bytes_, used_size()};
}

bool Image::save(std::string_view path) {
  const std::string_view bytes = seal();
  return !bytes.empty() && common::replace_file(path, bytes);
}

std::string_view Image::section(format::Section section) const {
  return common::slice({bytes_, used_size()}, section.offset, section.offset + section.size);
}

std::string_view Image::slot(uint64_t before) const {
  return {bytes_ + header_.layout.operations.offset + before % ring_size() * slot_size(),
          slot_size()};
}

bool Image::reserve(size_t size) {
  if (size <= capacity_) return true;
  // Room to spare costs nothing until it is touched, and the next record may be a little larger.
  const size_t capacity = size + size / 4;
  char* memory = map_memory(capacity);
  if (memory == nullptr) return false;
  if (bytes_ != nullptr) munmap(bytes_, capacity_);
  bytes_ = memory;
  capacity_ = capacity;
  return true;
}

uint64_t Image::ring_size() const { return header_.layout.operations.size / slot_size(); }

uint64_t Image::ring_start() const {
  return header_.operation_count - std::min(header_.operation_count, ring_size());
}

size_t Image::used_size() const { return header_.layout.arena.offset + header_.arena_used; }

uint64_t Image::compute_seal() {
  format::Header unsealed = header_;
  unsealed.seal = 0;
  std::memcpy(bytes_, &unsealed, sizeof unsealed);
  return common::mix_bytes(0, bytes_, used_size()) | 1U;
}

}  // namespace ranktrace::record
