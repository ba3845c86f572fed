// The one place that knows format 1. Its tables and its arena are those of the current format, with
// shorter operations; its header held the directory and the control page too.
#pragma once

#include "record/contents.h"

namespace ranktrace::record::format_1 {

inline constexpr uint32_t kVersion = 1;
inline constexpr uint32_t kHeaderSize = 4096;
inline constexpr uint32_t kOperationSize = 128;

struct Part {
  uint32_t offset;
  uint32_t size;
};

struct Layout {
  Part operations;
  Part groups;
  Part throws;
  Part arena;
};

struct Watch {
  uint32_t bell;
  uint32_t snapshots_wanted;
  uint32_t snapshots_taken;
  uint32_t samples_wanted;
  uint32_t samples_taken;
  uint32_t may_signal;
  uint32_t ends_job;
  uint32_t cuda_calls;
  int64_t stopped_time;
  int64_t stall_time;
  std::array<format::Snapshot, format::kSnapshotSlots> snapshots;
  std::array<format::Ref, format::kSampleSlots> samples;
};

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t features;
  uint64_t seal;  // 0 while live. In a saved copy, the checksum of the file with this field 0.
  int64_t copy_time;
  Layout layout;
  format::Identity identity;
  format::StopRequest stop;
  format::End end;
  format::Observed observed;
  format::Dropped dropped;
  std::array<format::Ref, format::kFactCount> facts;
  std::array<format::Ref, 16> errors;
  uint32_t error_count;
  format::Ref exit_request;
  uint32_t reports_wanted;
  uint32_t replies_printed;
  uint32_t reports_printed;
  uint32_t finalize_count;
  uint32_t missing_storage_count;
  uint32_t arena_used;
  format::Meeting meeting;
  format::Ref asked_about;
  std::array<uint32_t, 11> reserved;
  uint64_t operation_count;
  format::Gpu gpu;
  Watch watch;
  format::StepLabels steps;
};
static_assert(sizeof(Header) == 3840);

// Reads the whole record, since nothing less can be checked, and gives it the current form.
LoadResult load(const Source& source, Contents& contents);

}  // namespace ranktrace::record::format_1
