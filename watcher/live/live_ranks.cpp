#include "watcher/live/live_ranks.h"

#include <set>

#include "analysis/load/records/arena.h"
#include "common/process.h"
#include "common/timing.h"
#include "record/live/presumed_records.h"

namespace ranktrace::watcher {

namespace format = record::format;

std::vector<LiveRanks::Rank*> LiveRanks::update() {
  std::vector<Rank*> added;
  common::for_each_name(folder_.c_str(), [&](std::string_view name) {
    if (!name.starts_with("rank-") || !name.ends_with(record::kRecordSuffix)) return;
    const auto number = static_cast<int>(
        common::parse_unsigned(common::slice(name, 5, name.find('.'))).value_or(0));
    // After an exec, the same process may have started a new record.
    const auto known = ranks_.find(number);
    if (known != ranks_.end() && known->second.header->end.how != record::Ending::exec) return;
    ranks_.erase(number);
    Rank& rank =
        ranks_.try_emplace(number, record::rank_record_path(folder_, number)).first->second;
    if (rank.header) {
      added.push_back(&rank);
      last_arrival_ = common::now();
    } else {
      ranks_.erase(number);
    }
  });
  const bool is_one_stopping = std::any_of(ranks_.begin(), ranks_.end(), [](const auto& entry) {
    const int64_t asked = entry.second.header->stop.time;
    return asked != 0 && common::now() - asked < timing::kSameStopRequest;
  });
  for (auto& [number, rank] : ranks_) {
    const format::Identity& identity = rank.header->identity;
    if (rank.header->observed.death_time != 0) continue;
    const auto status = common::process_status(identity.pid);
    if (!status || status->start_ticks != identity.start_ticks || status->dead) {
      rank.header->observed.death_time = common::now();
      continue;
    }
    uint32_t& unanswered = rank.header->watch.had_unanswered_stop;
    if (is_one_stopping && unanswered == 0 && rank.header->stop.time == 0 &&
        common::may_have_unanswered_stop(identity.pid))
      unanswered = 1;
    // A launcher wakes a stopped rank to end it, and the mark is to outlast that.
    int64_t& stopped = rank.header->watch.stopped_time;
    if (status->stopped && stopped == 0) stopped = common::now();
    const bool is_told_to_end =
        rank.header->stop.time != 0 || rank.header.control().end_job_time != 0;
    if (!status->stopped && !status->dying && !is_told_to_end) stopped = 0;
    const uint64_t operations = rank.header->operation_count;
    if (std::exchange(rank.operations_seen, operations) != operations)
      rank.quiet_since = common::now();
  }
  if (meeting_) note_meeting(*meeting_);
  update_presumed(added);
  exchange_gpu_news();
  return added;
}

void LiveRanks::update_presumed(std::vector<Rank*>& added) {
  std::set<pid_t> listed;
  const auto folder = common::Path::of(folder_);
  record::for_each_presumed(folder, [&](const record::Presumed& presumed) {
    if (!listed.insert(presumed.pid).second) return;
    const auto known = presumed_.find(presumed.pid);
    if (known != presumed_.end() && known->second.header->end.how == record::Ending::exec)
      presumed_.erase(known);
    const auto [entry, is_new] =
        presumed_.try_emplace(presumed.pid, record::presumed_record_path(folder, presumed));
    if (!entry->second.header) {
      presumed_.erase(entry);
    } else if (is_new && entry->second.header->end.how == record::Ending::none) {
      added.push_back(&entry->second);
    }
  });
  std::erase_if(presumed_, [&](const auto& entry) { return !listed.contains(entry.first); });
  for (const auto& [pid, process] : presumed_) {
    int64_t& death = process.header->observed.death_time;
    if (death == 0 && !common::is_alive(pid, process.header->identity.start_ticks))
      death = common::now();
  }
}

void LiveRanks::exchange_gpu_news() {
  // Stacks are sampled while a rank seems slow.
  const bool is_suspect = std::any_of(ranks_.begin(), ranks_.end(), [](const auto& entry) {
    const format::Control& control = entry.second.header.control();
    return control.samples_taken < control.samples_wanted;
  });
  std::map<std::string, GpuNews> news;
  for (auto& [bus_id, gpu] : gpus_) news[bus_id] = gpu.take_news(is_suspect);
  for (auto& [number, rank] : ranks_) {
    format::Gpu& gpu = rank.header->gpu;
    for (size_t index = 0; index < gpu.devices.size(); ++index) {
      const format::Device& device = gpu.devices[index];
      if (device.is_filled == 0) continue;
      const std::string bus_id = record::text_in(device.bus_id);
      gpus_.try_emplace(bus_id, bus_id);
      const GpuNews& own = news[bus_id];
      for (const format::Xid& xid : own.xids)
        gpu.xids[rank.xids_noted++ % gpu.xids.size()] = {xid.time, xid.number, device.index};
      format::DeviceHealth& health = rank.header->progress.health[index];
      if (own.health.time > health.time && rank.header->observed.death_time == 0)
        health = own.health;
    }
  }
}

void LiveRanks::note_death(pid_t pid, int64_t time) {
  for (const auto* processes : {&ranks_, &presumed_}) {
    for (const auto& [key, process] : *processes) {
      int64_t& death = process.header->observed.death_time;
      if (process.header->identity.pid == pid && death == 0) death = time;
    }
  }
}

void LiveRanks::note_launcher_death(int64_t time) {
  for (const auto* processes : {&ranks_, &presumed_}) {
    for (const auto& [key, process] : *processes)
      process.header->observed.launcher_death_time = time;
  }
}

const format::Identity* LiveRanks::identity() const {
  return ranks_.empty() ? nullptr : &ranks_.begin()->second.header->identity;
}

bool LiveRanks::all_dead() const {
  return std::all_of(ranks_.begin(), ranks_.end(), [](const auto& entry) {
    return entry.second.header->observed.death_time != 0;
  });
}

bool LiveRanks::expects_more_ranks() const {
  return !ranks_.empty() && static_cast<int>(ranks_.size()) < identity()->local_size;
}

bool LiveRanks::has_ranks_elsewhere() const {
  return !ranks_.empty() &&
         std::max<int64_t>(std::ssize(ranks_), identity()->local_size) < identity()->world_size;
}

bool LiveRanks::is_still_filling() const {
  return common::now() - last_arrival_ < timing::kRankArrival;
}

bool LiveRanks::is_part_of_meeting() const {
  return has_ranks_elsewhere() && std::ranges::any_of(ranks_, [](const auto& entry) {
           return entry.second.header->meeting.id != 0;
         });
}

void LiveRanks::note_meeting(format::Meeting meeting) {
  meeting_ = meeting;
  for (const auto& [number, rank] : ranks_) rank.header->meeting = meeting;
}

void LiveRanks::note_store_loss(format::StoreLoss loss) {
  if (meeting_) meeting_->store_loss = loss;
  for (const auto& [number, rank] : ranks_) rank.header->meeting.store_loss = loss;
}

format::Ref LiveRanks::store_note() const {
  format::Ref sum = 0;
  for (const auto& [number, rank] : ranks_) sum += rank.header->facts[format::kStoreAddress];
  return sum;
}

bool LiveRanks::has_failure() const {
  return std::ranges::any_of(ranks_, [](const auto& entry) {
    const record::LiveHeader& header = entry.second.header;
    const bool has_ended_well = header->end.how == record::Ending::exec ||
                                (header->end.how == record::Ending::exit && header->end.code == 0);
    return entry.second.is_waiting() || (header->observed.death_time != 0 && !has_ended_well);
  });
}

bool LiveRanks::has_events() const {
  const auto has_ended_badly = [](const auto& entry) {
    const record::LiveHeader& header = entry.second.header;
    return header->observed.death_time != 0 &&
           (header->end.how == record::Ending::none || header->end.code != 0);
  };
  if (std::ranges::any_of(presumed_, has_ended_badly)) return true;
  return std::any_of(ranks_.begin(), ranks_.end(), [](const auto& entry) {
    const record::LiveHeader& header = entry.second.header;
    const format::GpuProgress& progress = header->progress;
    const bool has_given_up = progress.give_up_time > progress.birth_time &&
                              common::now() - progress.give_up_time < timing::kAbortAftermath;
    return has_given_up || header->error_count != 0 || header->gpu.fault != 0 ||
           header->finalize_count != 0 || header->missing_storage_count != 0 ||
           header->end.shutdown_time != 0 || header->observed.death_time != 0;
  });
}

bool LiveRanks::seems_mismatched() const {
  std::span<const format::Group> before;
  for (const auto& [number, rank] : ranks_) {
    const std::span<const format::Group> groups = rank.header.groups();
    for (size_t index = 0; index < std::min(before.size(), groups.size()); ++index) {
      const format::Group& own = groups[index];
      const format::Group& other = before[index];
      if (own.id == 0) break;
      if (own.id == other.id && own.collectives == other.collectives &&
          (own.flags & (format::kUnaligned | format::kAlias | format::kFreed)) == 0 &&
          (own.digest != other.digest || (own.omission_digest == other.omission_digest &&
                                          own.argument_digest != other.argument_digest)))
        return true;
    }
    before = groups;
  }
  return false;
}

int64_t LiveRanks::newest_quiet(int64_t limit) const {
  int64_t newest = 0;
  for (const auto& [number, rank] : ranks_) {
    const int64_t quiet = common::now() - rank.quiet_since;
    if (rank.header->observed.death_time == 0 && quiet >= limit && (newest == 0 || quiet < newest))
      newest = quiet;
  }
  return newest;
}

}  // namespace ranktrace::watcher
