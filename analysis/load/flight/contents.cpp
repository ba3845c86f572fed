#include "analysis/load/flight/contents.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>

#include "analysis/load/records/reader.h"
#include "common/clock.h"
#include "common/hash.h"
#include "common/text.h"

namespace ranktrace::analysis::flight {
namespace {

using record::ReadError;
using Type = Value::Type;

// Sums of a few such numbers cannot overflow.
constexpr int64_t kMaxNumber = INT64_MAX / 2;
constexpr int64_t kMaxTimeoutMilliseconds = int64_t{1} << 40;
constexpr size_t kMaxName = 256;

// clang-format off
enum Field : uint8_t {
  kRecordId, kPgId, kOpId, kCollectiveNumber, kMessageNumber, kCreated, kSeenStarted,
  kSeenCompleted, kTimeout, kGroup, kName, kInputSizes, kInputTypes, kOutputSizes, kOutputTypes,
  kFrames, kState, kRetired, kIsMessage, kOther
};
constexpr std::array<std::string_view, kOther> kKeys{
    "record_id", "pg_id", "op_id", "collective_seq_id", "p2p_seq_id", "time_created_ns",
    "time_discovered_started_ns", "time_discovered_completed_ns", "timeout_ms", "process_group",
    "profiling_name", "input_sizes", "input_dtypes", "output_sizes", "output_dtypes", "frames",
    "state", "retired", "is_p2p"};
// clang-format on

[[noreturn]] void refuse(std::string_view what) {
  throw ReadError(fmt::format("this is no sound Flight Recorder dump: bad or missing {}", what));
}

// JSON has some of its numbers as text.
int64_t integer_of(const Value& value) {
  if (value.type == Type::integer) return value.integer;
  int64_t number = 0;
  const std::string_view text = value.text().substr(0, 20);
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

// With TORCH_FR_CPP_STACK, native frames are among Python's.
bool is_native(std::string_view file) {
  constexpr std::array kEndings{"??", ".c", ".cc", ".cpp", ".cu", ".h", ".hpp", ".S", ".so"};
  return file.empty() || common::contains(file, ".so.") ||
         std::any_of(kEndings.begin(), kEndings.end(),
                     [&](const char* ending) { return file.ends_with(ending); });
}

// A dump has no stamp of a source. One that is older than the call is taken to be the job's.
Source source_of(std::string_view file, int64_t call_time) {
  Source source{std::string(file), {-1, 0}};
  if (struct stat status{}; stat(source.path.c_str(), &status) == 0)
    source.stamp = {status.st_size, common::nanoseconds(status.st_mtim)};
  source.changed_since_start = source.stamp.modified > call_time;
  return source;
}

class Walker {
 public:
  Walker(const Document& document, size_t file_size, Sites& sites)
      : document_(document),
        budget_(kMaxExpansion * file_size),
        sites_(sites),
        hashes_(document.container_count()) {}

  void read(const Value& root, Contents& contents) {
    contents.minor_version = read_version(field(root, "version").text());
    contents.groups.clear();
    contents.statuses.clear();
    contents.entries.clear();
    for_each_pair(field(root, "pg_config"), [&](const Value& name, const Value& config) {
      contents.groups[name_of(name)] = read_config(config);
      if (contents.groups.size() > kMaxGroups)
        throw ReadError(fmt::format("it has more than the limit of {} groups", kMaxGroups));
    });
    for_each_pair(field(root, "pg_status"), [&](const Value& id, const Value& status) {
      const auto count = [&](std::string_view key) {
        return std::clamp<int64_t>(integer_of(field(status, key)), 0, kMaxNumber);
      };
      contents.statuses[integer_of(id)] = {count("last_enqueued_collective"),
                                           count("last_completed_collective")};
    });
    for (const Value& entry : items(field(root, "entries"))) {
      spend(sizeof(Entry));
      read_entry(entry, contents.entries.emplace_back());
    }
  }

 private:
  void spend(size_t cost) {
    if (cost > budget_) {
      throw ReadError(fmt::format(
          "its shared values expand to more than the limit of {} times its size", kMaxExpansion));
    }
    budget_ -= cost;
  }

  std::span<const Value> items(const Value& value) {
    const auto found = document_.items(value);
    spend(found.size());
    return found;
  }

  std::string_view text_of(const Value& value) {
    spend(value.text().size());
    return value.text();
  }

  static std::string_view name_of(const Value& value) {
    if (value.type != Type::text || value.size > kMaxName) refuse("name");
    return value.text();
  }

  template <typename Visit>
  void for_each_pair(const Value& dict, Visit visit) {
    if (dict.type != Type::dict) return;
    const auto pairs = items(dict);
    for (size_t at = 0; at < pairs.size(); at += 2) visit(pairs[at], pairs[at + 1]);
  }

  Value field(const Value& dict, std::string_view wanted) {
    Value found;
    for_each_pair(dict, [&](const Value& key, const Value& value) {
      if (key.text() == wanted) found = value;
    });
    return found;
  }

  static uint64_t read_version(std::string_view version) {
    const auto major = common::parse_unsigned(common::take_field(version, '.'));
    const auto minor = common::parse_unsigned(version);
    if (!major || !minor) refuse("version");
    if (*major != 2) {
      throw ReadError(fmt::format(
          "the dump has format version {}.{}, and ranktrace reads 2.x, from torch 2.4 on", *major,
          *minor));
    }
    return *minor;
  }

  // The ranks are a text, such as "[0, 1]".
  GroupConfig read_config(const Value& dict) {
    GroupConfig config{.description = field(dict, "desc").text()};
    auto& runs = config.members.runs;
    for (std::string_view rest = text_of(field(dict, "ranks"));;) {
      rest = common::slice(rest, rest.find_first_not_of("[], "));
      if (rest.empty()) return config;
      int rank = -1;
      rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), rank).ptr - rest.begin());
      if (rank < 0 || rank >= format::kMaxRanks || ++config.size > format::kMaxRanks)
        refuse("ranks");
      config.highest_rank = std::max(config.highest_rank, rank);
      if (!runs.empty() && runs.back().count == 1) runs.back().stride = rank - runs.back().first;
      if (!runs.empty() && runs.back().first + runs.back().count * runs.back().stride == rank) {
        ++runs.back().count;
      } else {
        runs.push_back({rank, 1, 1});
      }
    }
  }

  // All entries have their keys in one order, so a key is looked up only where that changes.
  Field field_at(size_t position, std::string_view key) {
    auto& [known, field] = fields_[position % fields_.size()];
    if (key.data() != known.data() || key.size() != known.size()) {
      known = key;
      field = static_cast<Field>(std::find(kKeys.begin(), kKeys.end(), key) - kKeys.begin());
    }
    return key.empty() ? kOther : field;
  }

  void read_entry(const Value& dict, Entry& entry) {
    static constexpr Value kAbsent{};
    std::array<const Value*, kOther + 1> values{};
    values.fill(&kAbsent);
    size_t position = 0;
    for_each_pair(dict, [&](const Value& key, const Value& value) {
      values[field_at(position++, key.text())] = &value;
    });
    const auto number = [&](Field field) {
      const int64_t found = integer_of(*values[field]);
      if (found < 0 || found > kMaxNumber) refuse(kKeys[field]);
      return found;
    };
    for (const Field needed : {kRecordId, kCollectiveNumber, kCreated, kName}) {
      if (values[needed]->type == Type::none) refuse(kKeys[needed]);
    }
    const auto group = items(*values[kGroup]);
    if (group.size() != 2) refuse(kKeys[kGroup]);
    entry.record_id = number(kRecordId);
    entry.pg_id = integer_of(*values[kPgId]);
    entry.op_id = number(kOpId);
    entry.collective_number = number(kCollectiveNumber);
    entry.message_number = number(kMessageNumber);
    entry.created = number(kCreated);
    entry.seen_started = number(kSeenStarted);
    entry.seen_completed = number(kSeenCompleted);
    entry.timeout = std::clamp<int64_t>(integer_of(*values[kTimeout]), 0, kMaxTimeoutMilliseconds) *
                    common::kMillisecond;
    entry.group = name_of(group[0]);
    entry.group_description = group[1].text();
    entry.name = name_of(*values[kName]);
    read_tensors(*values[kInputSizes], *values[kInputTypes], entry.inputs);
    read_tensors(*values[kOutputSizes], *values[kOutputTypes], entry.outputs);
    entry.site = site_of(*values[kFrames], entry.created);
    entry.is_started = entry.seen_started != 0 || values[kState]->text() == "started";
    entry.is_completed = values[kState]->text() == "completed";
    entry.is_retired = integer_of(*values[kRetired]) != 0;
    entry.is_message = integer_of(*values[kIsMessage]) != 0;
  }

  void read_tensors(const Value& sizes, const Value& types, Tensors& tensors) {
    constexpr int64_t kMaxElements = int64_t{1} << 48;
    const auto shapes = items(sizes);
    if (shapes.empty()) return;
    tensors.elements = 0;
    for (const Value& shape : shapes) {
      int64_t elements = 1;
      for (const Value& dimension : items(shape)) {
        const int64_t size = integer_of(dimension);
        if (size < 0 || __builtin_mul_overflow(elements, size, &elements) ||
            elements > kMaxElements)
          refuse("sizes");
        if (shapes.size() > 1 || tensors.dimensions == UINT8_MAX) continue;
        if (tensors.dimensions < tensors.shape.size()) tensors.shape[tensors.dimensions] = size;
        ++tensors.dimensions;
      }
      if ((tensors.elements += elements) > kMaxElements) refuse("sizes");
    }
    const auto names = items(types);
    if (!names.empty() && std::all_of(names.begin() + 1, names.end(), [&](const Value& name) {
          return name_of(name) == names.front().text();
        }))
      tensors.type = names.front().text();
  }

  uint64_t hash_of_frame(const Value& frame) {
    if (frame.type != Type::dict) refuse("frames");
    uint64_t& hash = hashes_[frame.integer];
    if (hash != 0) return hash;
    for (const Value& item : items(frame)) {
      hash = item.type == Type::text ? common::mix_text(hash, text_of(item))
                                     : common::mix(hash, static_cast<uint64_t>(item.integer));
    }
    return hash |= 1;
  }

  const std::shared_ptr<const Stack>* site_of(const Value& list, int64_t call_time) {
    if (list.type != Type::list || document_.items(list).empty()) return nullptr;
    uint64_t& hash = hashes_[list.integer];
    if (hash == 0) {
      uint64_t sum = 0;
      for (const Value& frame : items(list)) sum = common::mix(sum, hash_of_frame(frame));
      hash = sum | 1;
    }
    auto& site = sites_[hash];
    if (site) return &site;
    Stack stack;
    for (const Value& frame : items(list)) {
      const std::string_view file = text_of(field(frame, "filename"));
      const int line = std::clamp<int64_t>(integer_of(field(frame, "line")), 0, INT32_MAX);
      spend(sizeof(PythonFrame) / 4);
      if (is_native(file)) continue;
      stack.python.push_back({.source = source_of(file, call_time),
                              .function = std::string(text_of(field(frame, "name"))),
                              .line = line,
                              .end_line = line});
    }
    site = std::make_shared<Stack>(std::move(stack));
    return &site;
  }

  const Document& document_;
  size_t budget_;
  Sites& sites_;
  std::vector<uint64_t> hashes_;  // Of frames and their lists, by container; 0 until known.
  std::array<std::pair<std::string_view, Field>, 32> fields_{};
};

}  // namespace

void read_contents(const Document& document, const Value& root, size_t file_size, Sites& sites,
                   Contents& contents) {
  Walker(document, file_size, sites).read(root, contents);
}

}  // namespace ranktrace::analysis::flight
