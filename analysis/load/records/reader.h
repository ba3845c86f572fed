// Reads a record and trusts none of its bytes.
#pragma once

#include <optional>
#include <string>

#include "analysis/load/records/stack_pool.h"
#include "analysis/model/record.h"
#include "record/bytes.h"
#include "record/image.h"

namespace ranktrace::analysis {

// Throws ReadError unless the image was loaded.
void check_result(record::LoadResult result, const record::Image& image);

// The bytes of a pack or a bundle, if they are at most `limit`.
std::string read_file(const std::string& path, size_t limit);

// For one thread. The records that it reads share their equal stacks.
class Reader {
 public:
  // Without a history, each record gets what its job can afford.
  explicit Reader(std::optional<uint32_t> history = record::kWholeHistory) : history_(history) {}

  Record read(const std::string& path);
  Record read(std::string_view bytes, const std::string& path);

 private:
  template <typename Load>
  Record read_with(Load load, const std::string& path);

  std::optional<uint32_t> history_;
  int world_size_ = format::kMaxRanks;  // Of the last record.
  record::Image image_;
  StackPool pool_;
};

inline Record read_record(const std::string& path) { return Reader().read(path); }

}  // namespace ranktrace::analysis
