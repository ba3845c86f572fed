// PyTorch's Flight Recorder dumps, as records. docs/reference/limits.md says what they lack.
#pragma once

#include <optional>

#include "analysis/load/flight/contents.h"
#include "analysis/model/job.h"

namespace ranktrace::analysis::flight {

// What a dump says about one of its rank's groups, besides what the record holds.
struct GroupInDump {
  size_t generations = 0;  // How many groups of that name the entries show.
  std::optional<GroupStatus> status;
  bool has_messages = false;  // Then its status may count those.
  bool is_on_gpu = false;
  bool shows_starts = false;
};

// The record's `copy_time` is the last that the dump shows. An operation that is known to have been
// given up has the state `failed`, and ends then.
struct Dump {
  Record record;       // Its world size is a lower bound, unless `knows_world`.
  std::string series;  // Its path, up to the rank.
  bool knows_world = false;
  bool has_forgotten = false;       // The rank made calls that are not here.
  bool may_be_further = false;      // On a group without entries, some of those may be unfinished.
  bool ends_in_doubt = false;       // Its last call has returned, perhaps with an error.
  std::vector<GroupInDump> groups;  // As in the record.
};

// Going by the first bytes of a file.
bool is_pickle(std::string_view start);
bool looks_like_dump(std::string_view start);

// For one thread.
class DumpReader {
 public:
  // Without a history, each dump gets what its job can afford.
  explicit DumpReader(std::optional<uint32_t> history = {}) : history_(history) {}

  // Both throw record::ReadError. The rank is in the path.
  Dump read(const std::string& path);
  Dump read(std::string_view bytes, const std::string& path);

 private:
  std::optional<uint32_t> history_;
  Document document_;
  Contents contents_;
  Sites sites_;
};

// The latest job among these dumps.
Job join_dumps(std::vector<Dump> dumps);

}  // namespace ranktrace::analysis::flight
