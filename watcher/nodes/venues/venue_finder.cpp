#include "watcher/nodes/venues/venue_finder.h"

#include "analysis/load/load.h"
#include "common/settings.h"
#include "record/live/shared_folder.h"
#include "watcher/nodes/venues/folder_venue.h"
#include "watcher/nodes/venues/store_venue.h"

namespace ranktrace::watcher {

namespace format = record::format;

std::unique_ptr<Venue> VenueFinder::find(Need need) {
  if (ranks_.identity() == nullptr) return nullptr;
  if (auto venue = find_shared_folder()) return venue;
  if (!common::is_on(common::setting::kExchange) || !is_time_to_look(need)) return nullptr;
  last_look_ = common::now();
  if (ranks_.store_note() != 0) return ranks_.has_ranks_elsewhere() ? find_store() : nullptr;
  // Its ranks have yet to say where the store is.
  if (common::environment("TORCHELASTIC_USE_AGENT_STORE") == "True") return nullptr;
  return has_offered_folder_ && has_told_launcher_ ? nullptr : find_working_folder(need);
}

bool VenueFinder::is_time_to_look(Need need) const {
  const bool is_first_for_store = ranks_.store_note() != 0 && !store_;
  const bool may_be_only_node = ranks_.identity()->local_size == 0 && ranks_.is_still_filling();
  if (need == Need::none && may_be_only_node) return false;
  if (need == Need::last_look || !last_look_ || is_first_for_store) return true;
  const int64_t quiet = ranks_.newest_quiet(timing::kQuietBeforeSnapshot);
  const bool expects_store = store_ && !store_->has_answered();
  const int64_t interval = need != Need::none ? (store_ ? timing::kListenWhenAlert : 0)
                           : expects_store    ? timing::kStoreRetry
                           : quiet == 0       ? timing::kListenWhenIdle
                           : quiet < timing::kSuspiciousQuietPeriod ? timing::kListenWhenSuspicious
                                                                    : timing::kListenWhenWatchful;
  return common::now() - *last_look_ >= interval;
}

std::optional<analysis::Record> VenueFinder::read_rank(bool with_store) const {
  for (analysis::Record& rank : analysis::load_job({&live_folder_, 1}, {.history = 0}).ranks) {
    if (!with_store || !rank.store_address.empty()) return std::move(rank);
  }
  return std::nullopt;
}

// A rank that saves its own record follows the link. One that is there already stands.
std::string VenueFinder::link_to(std::string_view job_folder) {
  const common::Path link = record::shared_link(live_folder_);
  (void)!symlink(std::string(job_folder).c_str(), link.c_str());
  return std::string(record::read_link(link));
}

std::unique_ptr<Venue> VenueFinder::find_shared_folder() {
  if (has_offered_folder_ || seat_ || store_ || !ranks_.is_part_of_meeting()) return nullptr;
  const std::string folder(record::read_link(record::shared_link(live_folder_)));
  if (folder.empty()) return nullptr;
  has_offered_folder_ = has_told_launcher_ = true;
  for (const auto& [number, rank] : ranks_.by_number())
    shared_meeting_ = std::max(shared_meeting_, rank.header->meeting.id);
  return std::make_unique<FolderVenue>(Venue::Kind::shared_folder, folder, ranks_.identity()->rank,
                                       ranks_.identity()->world_size);
}

// Once the store has closed, its port may be anybody's, unless a rank has since named it anew.
void VenueFinder::reconnect_if_useful() {
  const format::Ref note = ranks_.store_note();
  if (store_ && (!store_->is_closed() || (store_->has_answered() && note == store_note_))) return;
  const auto rank = read_rank(true);
  if (!rank || ranks_.all_dead()) return;
  store_ = std::make_unique<nodes::TcpStore>(rank->store_address);
  store_note_ = note;
  seat_.reset();
}

std::unique_ptr<Venue> VenueFinder::find_store() {
  const bool shares_folder = seat_ && seat_->shares_folder_with_first && !seat_->is_first;
  if (shares_folder) return nullptr;
  reconnect_if_useful();
  if (!store_) return nullptr;
  const format::Identity& identity = *ranks_.identity();
  if (!seat_) {
    seat_ =
        take_seat(*store_, identity.rank, identity.world_size, identity.attempt, shared_meeting_);
  }
  // A rank that has got past its first operation has been there.
  const auto has_begun = [](const auto& entry) { return entry.second.header->operation_count > 1; };
  if (store_->is_closed() && !store_->has_answered() &&
      std::ranges::any_of(ranks_.by_number(), has_begun))
    ranks_.note_store_loss(format::StoreLoss::closed);
  if (!seat_) return nullptr;
  // This also shows that a store which had fallen silent is back.
  const auto second = store_->read(seat_->key("second"));
  if (!second || (seat_->shares_folder_with_first && (!seat_->is_first || second->empty())))
    return nullptr;
  const auto rank = read_rank(false);
  if (!rank) return nullptr;
  ranks_.note_meeting({seat_->meeting});
  const std::string folder = link_to(record::job_folder_in(common::folder_of(rank->save_folder),
                                                           seat_->meeting, seat_->attempt + 1));
  return std::make_unique<StoreVenue>(*store_, *seat_, folder);
}

format::StoreLoss VenueFinder::store_loss() const {
  return !store_               ? format::StoreLoss::none
         : store_->is_closed() ? format::StoreLoss::closed
                               : format::StoreLoss::silent;
}

void VenueFinder::tell_launcher() {
  if (working_folder_.empty() || std::exchange(has_told_launcher_, true)) return;
  for (const auto& [number, rank] : ranks_.by_number())
    record::show_folder_to_launcher(rank.header->identity, working_folder_);
}

std::unique_ptr<Venue> VenueFinder::find_working_folder(Need need) {
  const format::Identity& identity = *ranks_.identity();
  const bool may_meet = identity.job != 0 && ranks_.has_ranks_elsewhere();
  if (working_folder_.empty() && (may_meet || need == Need::failure)) {
    const auto rank = read_rank(false);
    if (!rank) return nullptr;
    if (rank->has(format::kKeepWhenHealthy)) return nullptr;  // It has a folder of the user's.
    working_folder_ = may_meet ? std::string(record::choose_job_folder(
                                     common::folder_of(rank->save_folder), identity, false))
                               : rank->save_folder;
  }
  if (working_folder_.empty()) return nullptr;
  if (need == Need::failure) tell_launcher();
  if (has_offered_folder_ || !may_meet) return nullptr;

  // Opening a folder makes an NFS client drop what it has cached of the names in it.
  const std::string records(common::folder_of(working_folder_));
  const common::File start(std::string(common::folder_of(records)).c_str(), O_RDONLY | O_DIRECTORY);
  const common::File parent(records.c_str(), O_RDONLY | O_DIRECTORY);
  if (need < Need::trouble && (!parent || access(working_folder_.c_str(), F_OK) != 0))
    return nullptr;
  has_offered_folder_ = true;
  const auto folder = common::Path::of(working_folder_);
  uint64_t id = 0;
  if (!record::create_job_folder(folder)) return nullptr;
  for (const auto& [number, rank] : ranks_.by_number())
    id = record::enter_meeting(folder, rank.header->identity);
  if (id == 0) return nullptr;
  ranks_.note_meeting({id});
  return std::make_unique<FolderVenue>(Venue::Kind::working_folder, link_to(working_folder_),
                                       identity.rank, identity.world_size);
}

}  // namespace ranktrace::watcher
