#include "analysis/load/flight/import.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/load/flight/calls.h"
#include "analysis/load/records/reader.h"
#include "common/hash.h"
#include "common/text.h"

namespace ranktrace::analysis::flight {
namespace {

using record::ReadError;

// Up to this version, a batch of messages may take a collective's number, on its own ranks only.
constexpr uint64_t kLastShiftingVersion = 4;

// What is known of a group, part of the way through the entries.
struct Track {
  size_t index = 0;  // Among the record's groups.
  std::set<int64_t> pg_ids;
  int64_t pg_id = 0;  // The latest. Others belong to groups of this name that were destroyed.
  int64_t last_number = -1;
  int64_t shift = 0;
  bool has_batch = false;
  bool had_unseen_batch = false;
  bool is_overtaken = false;
  std::map<std::pair<Channel, int>, uint64_t> messages;
};

class Importer {
 public:
  Importer(const Contents& contents, int rank) : contents_(contents), record_(dump_.record) {
    record_.features = format::kImported;
    record_.identity = {// No two clocks are known to agree.
                        .node = static_cast<uint64_t>(rank) + 1,
                        .rank = rank,
                        .world_size = rank + 1};
  }

  Dump run() && {
    find_groups();
    assign_statuses();
    check_rank();
    record_.operations.reserve(contents_.entries.size());
    sources_.reserve(contents_.entries.size());
    for (const Entry& entry : contents_.entries) add(entry);
    number_operations();
    mark_shifted_groups();
    settle_states();
    find_torch_folder();
    return std::move(dump_);
  }

 private:
  Track& track_of(std::string_view name, std::string_view description) {
    if (last_track_ != nullptr && name == last_group_) return *last_track_;
    const auto [entry, is_new] = tracks_.try_emplace(name);
    if (is_new) {
      entry->second.index = record_.groups.size();
      add_group(name, description);
    }
    last_group_ = name;
    return *(last_track_ = &entry->second);
  }

  // The parts of a split group have one name, so the members are part of the id.
  void add_group(std::string_view name, std::string_view description) {
    if (record_.groups.size() == kMaxGroups)
      throw ReadError(fmt::format("it has more than the limit of {} groups", kMaxGroups));
    Group& group = record_.groups.emplace_back(Group{.id = common::mix_text(0, name),
                                                     .name = std::string(name),
                                                     .runtime = record::Runtime::torch});
    if (!description.empty() && description != "undefined") group.name = description;
    if (name == "0" || description == "default_pg") {
      group.name = "default";
      group.flags |= format::kWorld;
    }
    if (const auto config = contents_.groups.find(name); config != contents_.groups.end()) {
      group.members = config->second.members;
      group.size = config->second.size;
    }
    dump_.knows_world = dump_.knows_world || (group.has(format::kWorld) && group.size > 0);
    const auto& runs = group.members.runs;
    if (!group.has(format::kWorld))
      group.id = common::mix_bytes(group.id, runs.data(), runs.size() * sizeof(format::RankRun));
    group.id |= 1;
  }

  void find_groups() {
    int& world_size = record_.identity.world_size;
    for (const auto& [name, config] : contents_.groups) {
      world_size = std::max(world_size, config.highest_rank + 1);
      // Some versions of gloo put each new group's members under no name.
      if (!name.empty()) track_of(name, config.description);
    }
    std::set<int64_t> shown;
    for (const Entry& entry : contents_.entries) {
      Track& track = track_of(entry.group, entry.group_description);
      if (!track.pg_ids.empty() && track.pg_id == entry.pg_id) continue;
      track.pg_ids.insert(track.pg_id = entry.pg_id);
      shown.insert(entry.pg_id);
    }
    dump_.groups.resize(tracks_.size());
    for (const auto& [name, track] : tracks_)
      dump_.groups[track.index].generations = track.pg_ids.size();
    const auto& entries = contents_.entries;
    dump_.has_forgotten = !entries.empty() && entries.back().record_id >= std::ssize(entries);
    dump_.may_be_further = dump_.has_forgotten && contents_.statuses.empty();
    for (const auto& [id, status] : contents_.statuses) {
      if (shown.contains(id)) continue;
      dump_.has_forgotten = true;
      dump_.may_be_further = dump_.may_be_further || status.enqueued != status.completed;
    }
    // A dump of the unfinished entries alone has left out only what had completed.
    record_.may_hide_work = dump_.may_be_further && !contents_.statuses.empty() &&
                            std::any_of(entries.begin(), entries.end(),
                                        [](const Entry& entry) { return entry.is_completed; });
  }

  // A status has only its group's local id. For a group without entries, that follows from the
  // order of the names, since torch counts both up as it makes groups.
  void assign_statuses() {
    std::map<uint64_t, const Track*> by_number;
    for (const auto& [name, track] : tracks_) {
      const auto status = contents_.statuses.find(track.pg_id);
      if (!track.pg_ids.empty() && status != contents_.statuses.end())
        dump_.groups[track.index].status = status->second;
      if (const auto number = common::parse_unsigned(name)) by_number[*number] = &track;
    }
    const auto fits = [](const auto& group, const auto& status) {
      return group.second->pg_ids.empty() || group.second->pg_id == status.first;
    };
    if (by_number.size() != tracks_.size() ||
        !std::equal(by_number.begin(), by_number.end(), contents_.statuses.begin(),
                    contents_.statuses.end(), fits))
      return;
    auto status = contents_.statuses.begin();
    for (const auto& [number, track] : by_number)
      dump_.groups[track->index].status = (status++)->second;
  }

  void check_rank() const {
    for (const Group& group : record_.groups) {
      const bool counts =
          group.has(format::kWorld) || dump_.groups[&group - record_.groups.data()].generations > 0;
      if (counts && group.size > 0 && !group.includes(record_.rank())) {
        throw ReadError(
            fmt::format("its name says rank {}, which is not in its group {}; end the name with "
                        "the global rank",
                        record_.rank(), group.name));
      }
    }
  }

  void add(const Entry& entry) {
    if (entry.name != last_name_) name_ = CallName(last_name_ = entry.name);
    Track& track = track_of(entry.group, entry.group_description);
    const bool is_current = entry.pg_id == track.pg_id;
    const State state = entry.is_completed ? State::completed
                        : is_current       ? State::posted
                                           : State::untracked;
    Group& group = record_.groups[track.index];
    uint64_t sequence = 0;
    if (is_current) {
      GroupInDump& facts = dump_.groups[track.index];
      facts.has_messages = facts.has_messages || entry.is_message || entry.message_number > 0;
      facts.is_on_gpu = facts.is_on_gpu || !name_.is_on_host();
      facts.shows_starts = facts.shows_starts || (entry.is_started && !name_.is_on_host());
      if (track.last_number < 0) {
        track.had_unseen_batch = entry.op_id > entry.collective_number + entry.message_number;
        track.last_number = dump_.has_forgotten ? entry.collective_number : 0;
      }
      if (name_.ends_batch() && !end_batch(entry, state, track)) return;
      if (!name_.is_message()) {
        // The later calls of a batch have the number of its first.
        if (entry.is_message ||
            entry.collective_number - track.shift <= static_cast<int64_t>(group.collectives))
          return;
        sequence = group.collectives = entry.collective_number - track.shift;
        track.last_number = entry.collective_number;
      } else if (contents_.minor_version > kLastShiftingVersion && !name_.is_on_host()) {
        group.collectives = std::max<uint64_t>(group.collectives, entry.collective_number);
      }
    }
    record_.operations.push_back({.group = is_current ? group.id : 0,
                                  .sequence = sequence,
                                  .start_time = entry.created,
                                  .end_time = entry.seen_completed,
                                  .tag = tag_of(name_, entry),
                                  .state = state,
                                  .runtime = record::Runtime::torch,
                                  .name = std::string(name_.operation),
                                  .site = entry.site != nullptr ? *entry.site : nullptr});
    sources_.push_back({&entry, &track});
  }

  // A batch's messages take its state. A batch of collectives is one operation, and then this is
  // true.
  bool end_batch(const Entry& end, State state, Track& track) {
    auto& operations = record_.operations;
    size_t first = operations.size();
    for (; first > 0; --first) {
      const Entry& call = *sources_[first - 1].entry;
      if (sources_[first - 1].track != &track || call.pg_id != end.pg_id || call.is_completed ||
          call.is_retired || call.collective_number != end.collective_number ||
          call.message_number != end.message_number || sources_[first - 1].ends_batch)
        break;
    }
    if (first == operations.size()) return !dump_.has_forgotten || &end != contents_.entries.data();
    if (operations[first].channel() == Channel::collective) {
      record_.groups[track.index].collectives = operations[first].sequence - 1;
      operations.resize(first);
      sources_.resize(first);
      return true;
    }
    for (size_t index = first; index < operations.size(); ++index) {
      operations[index].state = state;
      operations[index].end_time = end.seen_completed;
      sources_[index] = {&end, &track, true};
    }
    if (contents_.minor_version <= kLastShiftingVersion) {
      track.has_batch = track.has_batch || first > 0;
      if (end.collective_number > track.last_number) ++track.shift;
      track.last_number = end.collective_number;
    }
    return false;
  }

  // Messages can be counted only from a rank's start, and gloo's may overtake each other by tag.
  void number_operations() {
    uint64_t& number = record_.operation_count;
    const auto& entries = contents_.entries;
    number = entries.empty() ? 0 : entries.front().record_id;
    const auto last_hole = std::adjacent_find(entries.rbegin(), entries.rend(),
                                              [](const Entry& later, const Entry& earlier) {
                                                return later.record_id > earlier.record_id + 1;
                                              });
    for (size_t index = 0; index < sources_.size(); ++index) {
      Operation& operation = record_.operations[index];
      operation.number = ++number;
      if (record_.last_unlisted == 0 && last_hole != entries.rend() &&
          sources_[index].entry >= &*last_hole)
        record_.last_unlisted = operation.number;
      if (operation.channel() == Channel::collective || operation.group == 0) continue;
      Track& track = *sources_[index].track;
      if (!dump_.has_forgotten)
        operation.sequence = ++track.messages[{operation.channel(), operation.tag.peer}];
      if (dump_.has_forgotten || !operation.is_on_gpu())
        record_.groups[track.index].flags |= format::kLooseMessages;
    }
  }

  // A shift can be undone only if all of it is in the ring.
  void mark_shifted_groups() {
    if (!dump_.has_forgotten || contents_.minor_version > kLastShiftingVersion) return;
    for (const auto& [name, track] : tracks_) {
      if (track.shift > 0 || (track.had_unseen_batch && !track.has_batch))
        record_.groups[track.index].flags |= format::kUnaligned;
    }
  }

  // `latest` is the last time that the dump shows.
  static bool has_timed_out(const Entry& entry, bool is_collective, int64_t latest) {
    // A receive may be posted long before anybody waits for it.
    const int64_t seen_open = is_collective ? latest : entry.seen_started;
    return entry.timeout != 0 && seen_open >= entry.created + entry.timeout;
  }

  // Some work is never marked as complete, so what later work has overtaken is not waited for.
  void settle_states() {
    int64_t latest = 0;
    bool has_completed = false;
    for (const Entry& entry : contents_.entries) {
      latest = std::max({latest, entry.created, entry.seen_started, entry.seen_completed});
      has_completed = has_completed || entry.is_completed;
    }
    record_.copy_time = latest;
    bool is_any_overtaken = false;
    for (size_t index = sources_.size(); index-- > 0;) {
      Operation& operation = record_.operations[index];
      const Entry& entry = *sources_[index].entry;
      Track& track = *sources_[index].track;
      const bool is_collective = operation.channel() == Channel::collective;
      if (operation.state == State::posted) {
        // NCCL's watchdog retires unfinished work when it gives up on it. Others retire all work.
        const bool was_given_up =
            entry.is_retired && has_completed && entry.name.starts_with("nccl:");
        const bool has_returned = entry.is_retired && !was_given_up;
        const bool is_doubtful = has_returned && is_collective && index + 1 == sources_.size();
        dump_.ends_in_doubt = dump_.ends_in_doubt || is_doubtful;
        // gloo may have refused the call, which has taken a number all the same.
        if (track.is_overtaken && is_collective && !entry.is_retired && !operation.is_on_gpu())
          record_.groups[track.index].flags |= format::kUnaligned;
        const bool is_end_reported =
            is_collective ||
            (operation.is_on_gpu() && contents_.minor_version > kLastShiftingVersion);
        if (entry.is_started) operation.start_on_gpu = Start::seen;
        if (!operation.is_on_gpu()) operation.tag.flags |= format::kWaitedFor;
        if (track.is_overtaken || (has_returned && !is_doubtful) ||
            (is_any_overtaken && !is_end_reported)) {
          operation.state = State::untracked;
        } else if (was_given_up || has_timed_out(entry, is_collective, latest)) {
          operation.state = State::failed;
          operation.end_time = latest;
        }
      }
      // It had completed by the time of the dump, whenever that was noticed.
      if (operation.state == State::completed)
        operation.end_time = std::min(operation.end_time, std::max<int64_t>(latest - 1, 0));
      if (operation.state == State::completed || operation.state == State::untracked) {
        is_any_overtaken = true;
        track.is_overtaken = track.is_overtaken || is_collective;
      }
    }
  }

  // It tells torch's frames from the user's, where torch is not installed as a package.
  void find_torch_folder() {
    if (record_.operations.empty() || !record_.operations.back().site) return;
    for (const PythonFrame& frame : record_.operations.back().site->python) {
      const size_t at = frame.source.path.rfind("/torch/distributed/");
      if (at == std::string::npos) continue;
      record_.torch_folder = frame.source.path.substr(0, at) + "/torch";
      return;
    }
  }

  // For each operation, the entry that has its state.
  struct Source {
    const Entry* entry = nullptr;
    Track* track = nullptr;
    bool ends_batch = false;
  };

  const Contents& contents_;
  Dump dump_;
  Record& record_;
  std::vector<Source> sources_;
  std::map<std::string_view, Track> tracks_;
  std::string_view last_group_;
  Track* last_track_ = nullptr;
  std::string_view last_name_;
  CallName name_;
};

}  // namespace

Dump import_contents(const Contents& contents, int rank) { return Importer(contents, rank).run(); }

}  // namespace ranktrace::analysis::flight
