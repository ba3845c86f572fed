// The fields of a dump, as torch's FlightRecorderDetail.hpp writes them.
#pragma once

#include <map>
#include <unordered_map>

#include "analysis/load/flight/document.h"
#include "analysis/model/record.h"

namespace ranktrace::analysis::flight {

// Shared values may make a pickle stand for this many times its size.
inline constexpr size_t kMaxExpansion = 64;
inline constexpr size_t kMaxGroups = 4096;

struct Tensors {
  int64_t elements = -1;  // Of all of them; -1 if there are none.
  std::string_view type;  // Empty if they differ in it.
  std::array<uint32_t, 4> shape{};
  uint8_t dimensions = 0;  // 0 if there are several.
};

// Times are by the rank's wall clock, and 0 if unknown.
struct Entry {
  int64_t record_id = 0;
  int64_t pg_id = 0;
  int64_t op_id = 0;
  int64_t collective_number = -1;
  int64_t message_number = 0;
  int64_t created = 0;
  int64_t seen_started = 0;
  int64_t seen_completed = 0;
  int64_t timeout = 0;
  std::string_view group;
  std::string_view group_description;
  std::string_view name;  // "nccl:send 1->2"
  Tensors inputs;
  Tensors outputs;
  const std::shared_ptr<const Stack>* site = nullptr;
  bool is_started = false;  // Only with TORCH_NCCL_ENABLE_TIMING.
  bool is_completed = false;
  bool is_retired = false;
  bool is_message = false;
};

struct GroupConfig {
  std::string_view description;
  Members members;
  int size = 0;
  int highest_rank = -1;
};

// The sequence numbers of a group's latest operations, collectives and messages alike.
struct GroupStatus {
  int64_t enqueued = 0;
  int64_t completed = 0;
};

// It points into its document, and into its reader.
struct Contents {
  uint64_t minor_version = 0;
  std::map<std::string_view, GroupConfig> groups;
  std::map<int64_t, GroupStatus> statuses;  // By pg_id, for each group that was ever used.
  std::vector<Entry> entries;
};

// Equal stacks of all the dumps that one thread reads, by their hash.
using Sites = std::unordered_map<uint64_t, std::shared_ptr<const Stack>>;

// Throws record::ReadError.
void read_contents(const Document& document, const Value& root, size_t file_size, Sites& sites,
                   Contents& contents);

}  // namespace ranktrace::analysis::flight
