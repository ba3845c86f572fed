// A private, consistent copy of a record's bytes. A signal handler may use it.
#pragma once

#include <algorithm>
#include <string_view>

#include "record/format.h"

namespace ranktrace::record {

enum class LoadResult { ok, unreadable, foreign, newer, truncated, damaged };

// A history is a number of a rank's latest operations.
inline constexpr uint32_t kWholeHistory = UINT32_MAX;

// What a job of this size can afford on each rank, for two million operations in all.
constexpr uint32_t affordable_history(int world_size) {
  return std::max<uint32_t>((2U << 20) / std::max(world_size, 1), 32);
}

// It may load one record after another, and keeps its memory between them.
class Image {
 public:
  Image() = default;
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  ~Image();

  // Reads a saved record, or one that its rank is still writing. After `unreadable`, errno is set.
  // `history` is stretched to hold the work that is still under way. If it leaves out a part of a
  // saved record, the seal is not checked.
  LoadResult load(const char* path, uint32_t history = kWholeHistory);
  LoadResult load_bytes(std::string_view bytes, uint32_t history = kWholeHistory);

  // For the copy that `seal` makes. `shorten` needs a whole record.
  void shorten(uint32_t history);
  void mark_as_answer(uint32_t round) { header_.meeting.round = round; }
  void mark_as_dead() { header_.observed.death_time = header_.copy_time; }

  // The bytes of a saved record: the loaded history, and no unused slot. Empty, with errno set, if
  // there is no memory for them.
  std::string_view seal();

  // Writes them by rename.
  bool save(std::string_view path);

  // Valid once `load` has got past `foreign`.
  [[nodiscard]] const format::Header& header() const { return header_; }
  [[nodiscard]] std::string_view section(format::Section section) const;

  // How many of the rank's operations come before the loaded history.
  [[nodiscard]] uint64_t history_start() const { return history_start_; }

  // Whether the ring holds older operations than those.
  [[nodiscard]] bool is_shortened() const { return history_start_ > ring_start(); }

  // The slot of the operation that has `before` others before it.
  [[nodiscard]] std::string_view slot(uint64_t before) const;

  [[nodiscard]] size_t slot_size() const {
    return header_.has_streams != 0 ? sizeof(format::Operation)
                                    : offsetof(format::Operation, stream);
  }

 private:
  template <typename Read>
  LoadResult load_from(Read read, size_t size, uint32_t history);
  template <typename Fetch>
  void choose_history(uint32_t history, Fetch fetch);

  bool reserve(size_t size);
  [[nodiscard]] uint64_t ring_size() const;
  [[nodiscard]] uint64_t ring_start() const;
  [[nodiscard]] size_t used_size() const;
  uint64_t compute_seal();

  format::Header header_{};
  uint64_t history_start_ = 0;
  char* bytes_ = nullptr;
  size_t capacity_ = 0;
};

}  // namespace ranktrace::record
