#include "analysis/load/load.h"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>
#include <tuple>

#include "analysis/graph/alignment.h"
#include "analysis/graph/wait_graph.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/knowledge/stop_requests.h"
#include "analysis/load/attempts.h"
#include "analysis/load/file_kinds.h"
#include "analysis/load/nccl_groups.h"
#include "analysis/load/presumed.h"
#include "analysis/load/records/reader.h"
#include "analysis/symbols/symbolizer.h"
#include "common/process.h"

namespace ranktrace::analysis {
namespace {

// A rank may be too broken, or its record too full, to store more of a crash than its signal.
void note_unrecorded_crash(Record& record) {
  const record::format::End& end = record.end;
  const bool was_asked = end.code == SIGTERM || end.code == SIGINT || end.code == SIGHUP;
  if (end.how != record::Ending::signal || was_asked || fatal_error(record) != nullptr) return;
  record.errors.push_back(std::make_shared<Error>(Error{.kind = record::ErrorKind::signal,
                                                        .flags = record::format::kFatal,
                                                        .code = end.code,
                                                        .time = end.time,
                                                        .position = record.operation_count}));
}

// Ray ends its workers after a good run too. One that was in no operation has then finished. The
// request to stop stays, since the rank has not left by its own choice.
void finish_if_dismissed(Record& rank) {
  const bool by_launcher = rank.stop.time != 0 ? rank.stop.sender == rank.identity.launcher_pid
                                               : rank.observed.launcher_kill_time != 0;
  if (!rank.has(format::kPooled) || !by_launcher || fate_of(rank) != Fate::stopped ||
      fatal_error(rank) != nullptr || open_operation(rank) != nullptr)
    return;
  if (rank.stop.time == 0)
    rank.stop = {rank.observed.launcher_kill_time, SIGKILL, rank.identity.launcher_pid};
  rank.end = {rank.end.shutdown_time, last_seen_time(rank), 0, Ending::exit};
}

// A rank's own record says more than its summary, unless the rank has run on since.
void choose_between_summaries_and_records(std::vector<Record*>& records) {
  std::map<int, const Record*> whole;
  if (std::ranges::none_of(records, &Record::is_summary)) return;
  for (const Record* one : records) {
    if (one->is_summary() || one->identity.role != Role::rank) continue;
    const Record*& latest = whole[one->rank()];
    if (latest == nullptr || latest->copy_time < one->copy_time) latest = one;
  }
  std::erase_if(records, [&](const Record* one) {
    const auto own = whole.find(one->rank());
    if (!one->is_summary() || own == whole.end()) return false;
    const uint32_t round = own->second->meeting.round;
    return round >= one->meeting.round || fate_of(*own->second) != Fate::running;
  });
}

// Of several copies of one record, the latest stays, and of those the one that holds most.
void sort_and_drop_copies(std::vector<Record*>& records) {
  const auto key = [](const Record* one) {
    const auto& identity = one->identity;
    return std::pair(identity.rank, identity.role == Role::worker ? identity.pid : 0);
  };
  const auto merit = [](const Record* one) {
    return std::tuple(one->copy_time, one->stored_operations, !one->is_bundled);
  };
  std::stable_sort(records.begin(), records.end(), [&](const Record* left, const Record* right) {
    return key(left) != key(right) ? key(left) < key(right) : merit(left) > merit(right);
  });
  const auto same = [&](const Record* left, const Record* right) {
    return key(left) == key(right);
  };
  records.erase(std::unique(records.begin(), records.end(), same), records.end());
}

uint32_t latest_round(const std::vector<Record*>& records) {
  uint32_t latest = format::kOpeningRound + 1;
  for (const Record* one : records) {
    const uint32_t round = one->meeting.round;
    // A copy that was taken on the node itself is newer than any answer.
    const bool is_direct =
        round == 0 && one->identity.role == Role::rank && fate_of(*one) == Fate::running;
    latest = std::max(latest, is_direct ? UINT32_MAX : round);
  }
  return latest;
}

// Where a running rank was at an earlier round proves nothing now.
bool is_outdated(const Record& rank, uint32_t round) {
  const uint32_t answered = rank.meeting.round;
  return answered != 0 && answered < round && fate_of(rank) == Fate::running;
}

// The records at these places, in this order. A second list of a large job would double its memory.
std::vector<Record> pick(std::vector<Record> records, const std::vector<size_t>& places) {
  std::vector<size_t> target(records.size(), SIZE_MAX);
  for (size_t index = 0; index < places.size(); ++index) target[places[index]] = index;
  for (size_t index = 0; index < records.size(); ++index) {
    while (target[index] != SIZE_MAX && target[index] != index) {
      std::swap(records[index], records[target[index]]);
      std::swap(target[index], target[target[index]]);
    }
  }
  records.resize(places.size());
  return records;
}

// A bundle stands for a folder.
std::string folder_of(const Record& record) {
  const std::filesystem::path path(record.path);
  const std::string folder = record.is_bundled ? path : path.parent_path();
  return folder.empty() ? "." : folder;
}

void add_older_operations(const Job& job, Record& rank, std::vector<Operation> whole) {
  const uint64_t first = rank.operations.empty() ? UINT64_MAX : rank.operations.front().number;
  std::erase_if(whole, [&](const Operation& operation) { return operation.number >= first; });
  for (Operation& operation : whole) operation.group = unaliased(job, operation.group);
  rank.operations.insert(rank.operations.begin(), whole.begin(), whole.end());
  rank.is_shortened = false;
  adopt_nccl_states(rank);
}

}  // namespace

bool is_gone_from_this_node(const format::Identity& identity) {
  static const uint64_t this_node = common::node_id();
  return identity.node == this_node && !common::is_alive(identity.pid, identity.start_ticks);
}

Job assemble_job(std::vector<Record> records, uint32_t round) {
  Job job;
  settle_presumed_records(records);
  LatestJob latest = find_latest_job(records);
  if (latest.records.empty()) return job;
  job.world_size = latest.records.front()->identity.world_size;
  job.folder = folder_of(*latest.records.front());
  for (const Record* other : latest.of_others) job.earlier_jobs.push_back(folder_of(*other));

  if (!latest.of_first_attempt.empty()) {
    std::vector<Record> first;
    for (Record* one : latest.of_first_attempt) first.push_back(std::move(*one));
    job.first_attempt = std::make_shared<Job>(assemble_job(std::move(first)));
  }
  choose_between_summaries_and_records(latest.records);
  sort_and_drop_copies(latest.records);
  if (round == 0) round = latest_round(latest.records);
  std::map<std::string, size_t> silent_by_name;
  std::vector<size_t> ranks;
  for (Record* one : latest.records) {
    if (one->identity.role == Role::worker) {
      job.workers.push_back(std::move(*one));
    } else if (is_outdated(*one, round)) {
      const auto [entry, is_new] = silent_by_name.try_emplace(one->host, job.silent_hosts.size());
      if (is_new) job.silent_hosts.push_back({one->host});
      job.silent_hosts[entry->second].ranks.push_back(one->rank());
      job.silent_hosts[entry->second].files.push_back(one->path);
    } else {
      ranks.push_back(one - records.data());
    }
  }
  job.ranks = pick(std::move(records), ranks);
  join_nccl_groups(job);
  for (Record& rank : job.ranks) adopt_nccl_states(rank);
  forget_survived_stop_requests(job);
  for (Record& rank : job.ranks) finish_if_dismissed(rank);
  mark_shifted_groups(job);
  return job;
}

Job load_job(std::span<const std::string> paths, const LoadOptions& options) {
  return job_from(read_records(paths, options.history, options.progress), options.round);
}

void count_missing_as_silent(Job& job) {
  for (Gap& gap : job.gaps()) {
    if (gap.why == Gap::Why::no_record) job.silent_hosts.push_back({{}, std::move(gap.ranks)});
  }
}

Job job_from(FoundRecords found, uint32_t round) {
  for (Record& one : found.records) {
    if (one.seal == 0 && one.observed.death_time == 0 && is_gone_from_this_node(one.identity))
      one.observed.death_time = one.copy_time;
    note_unrecorded_crash(one);
  }
  Job job = found.dumps.empty() ? assemble_job(std::move(found.records), round)
                                : flight::join_dumps(std::move(found.dumps));
  job.unreadable.insert(job.unreadable.begin(), found.unreadable.begin(), found.unreadable.end());
  job.resolved = std::move(found.resolved);
  job.unwind = [resolved = job.resolved](const MachineState& state) {
    return Symbolizer(true, resolved).unwind(state);
  };
  if (job.first_attempt) job.first_attempt->unwind = job.unwind;
  return job;
}

bool read_whole_records(Job& job, std::span<const int> ranks) {
  Reader reader;
  bool has_changed = false;
  for (const int number : ranks) {
    const Record* found = job.find(number);
    if (found == nullptr || !found->is_shortened || found->seal == 0 ||
        kind_by_content(found->path) != FileKind::record)
      continue;
    const auto rank = job.ranks.begin() + (found - job.ranks.data());
    try {
      Record whole = reader.read(rank->path);
      if (whole.seal != rank->seal) continue;  // It has since been saved anew.
      add_older_operations(job, *rank, std::move(whole.operations));
      rank->gpu.launches = std::move(whole.gpu.launches);
      rank->gpu.launches_before_halt = std::move(whole.gpu.launches_before_halt);
    } catch (const record::ReadError& error) {
      job.unreadable.push_back({rank->path, error.what()});
      job.ranks.erase(rank);
    }
    has_changed = true;
  }
  return has_changed;
}

}  // namespace ranktrace::analysis
