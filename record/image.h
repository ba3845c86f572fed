// A private, consistent copy of a record's bytes. A signal handler may use it.
#pragma once

#include <algorithm>
#include <string_view>

#include "record/contents.h"
#include "record/raw_memory.h"

namespace ranktrace::record {

// A history is a number of a rank's latest operations.
inline constexpr uint32_t kWholeHistory = UINT32_MAX;

// What a job of this size can afford on each rank, for two million operations in all.
constexpr uint32_t affordable_history(int world_size) {
  return std::max<uint32_t>((2U << 20) / std::max(world_size, 1), 16);
}

// Of a larger job, a reader keeps only the latest part of the tables that outlast the ring.
inline constexpr int kMostRanksReadInFull = 4096;

// It may load one record after another, and keeps its memory between them.
class Image {
 public:
  // Reads a saved record, or one that its rank is still writing. After `unreadable`, errno is set.
  // `history` is stretched to hold the work that is still under way. All that is loaded of a saved
  // record has been checked.
  LoadResult load(const char* path, uint32_t history = kWholeHistory);
  LoadResult load_bytes(std::string_view bytes, uint32_t history = kWholeHistory);

  // For the copy that `seal` makes. `shorten` needs a whole record.
  void shorten(uint32_t history);
  void mark_as_answer(uint32_t round) { contents_.header.meeting.round = round; }
  void mark_as_dead() { contents_.header.observed.death_time = header().copy_time; }

  // The bytes of a saved record in the current format: the loaded history, no unused slot, and all
  // that this release does not know. They hold no raw memory. Empty, with errno set, if there is no
  // room for them.
  std::string_view seal(Unwinder* unwinder = nullptr);

  // Writes them by rename.
  bool save(std::string_view path, Unwinder* unwinder = nullptr);

  // Its version is valid after `newer` too.
  [[nodiscard]] const format::Directory& directory() const { return contents_.directory; }
  [[nodiscard]] bool is_live() const { return directory().seal == 0; }

  [[nodiscard]] const format::Header& header() const { return contents_.header; }
  [[nodiscard]] const format::Control& control() const { return contents_.control; }
  [[nodiscard]] Table table(format::SectionKind kind) const { return contents_.table(kind); }

  // How many of the rank's operations come before the loaded history.
  [[nodiscard]] uint64_t history_start() const { return history_start_; }

  // Whether the ring holds older operations than those.
  [[nodiscard]] bool is_shortened() const { return history_start_ > ring_start(); }

  // The slot of the operation that has `before` others before it.
  [[nodiscard]] std::string_view slot(uint64_t before) const {
    return ring_[before % ring_.size()];
  }

 private:
  LoadResult load_from(const Source& source, uint32_t history);
  LoadResult load_saved_ring(const Source& source, uint32_t history);
  LoadResult load_blocks(const Source& source, uint64_t start, uint64_t end);
  template <typename Fetch>
  void choose_history(uint32_t history, Fetch fetch);

  [[nodiscard]] uint64_t ring_start() const;

  Contents contents_;
  Table ring_{{}, 1};
  uint64_t history_start_ = 0;
};

}  // namespace ranktrace::record
