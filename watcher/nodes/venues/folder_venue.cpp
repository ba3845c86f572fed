#include "watcher/nodes/venues/folder_venue.h"

#include <fmt/format.h>

#include <filesystem>

#include "analysis/knowledge/evidence.h"
#include "analysis/load/frame_keeper.h"
#include "analysis/load/load.h"
#include "common/files.h"
#include "record/bundle/pack.h"
#include "record/image.h"
#include "record/live/live_folder.h"
#include "record/live/shared_folder.h"
#include "watcher/nodes/exchange/round_json.h"

namespace ranktrace::watcher {
namespace {

// A rank that exits saves its own record, but can neither unwind a stack nor see its own death.
bool has_saved_itself(const std::string& job_folder, const analysis::Record& rank) {
  record::Image image;
  return rank.end.how == record::Ending::exit && rank.end.code == 0 &&
         !analysis::owes_finalize(rank) &&
         std::ranges::none_of(rank.snapshots,
                              [](const auto& each) { return each.machine_state != nullptr; }) &&
         image.load(record::rank_record_path(job_folder, rank.rank()).c_str(), 0) ==
             record::LoadResult::ok &&
         image.header().end.how == record::Ending::exit;
}

}  // namespace

// The last leader removes the folder, and may do so before this node has seen its last round.
bool FolderVenue::is_lost() const {
  return is(Kind::working_folder) && has_ended_ && access(job_folder().c_str(), F_OK) != 0;
}

bool FolderVenue::publish(const analysis::Job& node, analysis::Extent extent, uint32_t round) {
  return extent == analysis::Extent::whole ? publish_whole_records(node, round)
                                           : publish_recent_operations(node, round);
}

// If no round follows, the saved job still shows which nodes were not heard from again.
bool FolderVenue::publish_last(const analysis::Job& node, uint32_t next_round) {
  has_ended_ = true;
  return publish_whole_records(node, next_round);
}

std::string FolderVenue::pack_path() const {
  return fmt::format("{}/node-{}{}", job_folder(), node_, record::kPackSuffix);
}

bool FolderVenue::publish_recent_operations(const analysis::Job& node, uint32_t round) {
  const uint32_t history = round == record::format::kOpeningRound ? 0 : analysis::kRecentOperations;
  record::PackWriter pack;
  record::Image image;
  for (const analysis::Record& rank : node.ranks) {
    if (image.load(rank.path.c_str(), history) != record::LoadResult::ok) continue;
    image.mark_as_answer(round);
    if (const std::string_view bytes = image.seal(analysis::frame_keeper()); !bytes.empty())
      pack.add(record::PartKind::record, bytes);
  }
  return common::replace_file(pack_path(), pack.finish());
}

bool FolderVenue::publish_whole_records(const analysis::Job& node, uint32_t round) {
  bool is_saved = true;
  for (const auto* records : {&node.ranks, &node.workers}) {
    for (const analysis::Record& one : *records) {
      if (records == &node.ranks && has_saved_itself(job_folder(), one)) continue;
      is_saved = record::save_record(common::Path::of(one.path), job_folder(),
                                     analysis::frame_keeper(), round) &&
                 is_saved;
    }
  }
  if (is_saved) withdraw();
  return is_saved;
}

void FolderVenue::withdraw() { unlink(pack_path().c_str()); }

analysis::Job FolderVenue::gather(uint32_t round, const std::string* /*live_folder*/) {
  analysis::Job job = analysis::load_job({&job_folder(), 1}, {.round = round});
  if (is(Kind::working_folder)) analysis::count_missing_as_silent(job);
  return job;
}

void FolderVenue::share_outcome(std::string_view outcome) {
  common::replace_file(record::meeting_path(job_folder(), "outcome"), outcome);
}

std::string FolderVenue::read_outcome() {
  std::string buffer(nodes::kMaxRoundBytes, '\0');
  return std::string(
      common::read_start(record::meeting_path(job_folder(), "outcome").c_str(), buffer));
}

// Once it has another name, no node can add to it.
void FolderVenue::discard() {
  if (!is(Kind::working_folder)) return;
  const std::filesystem::path folder(job_folder());
  const auto hidden = folder.parent_path() / ("." + folder.filename().string());
  std::error_code ignored;
  std::filesystem::rename(folder, hidden, ignored);
  std::filesystem::remove_all(hidden, ignored);
  rmdir(folder.parent_path().c_str());
}

}  // namespace ranktrace::watcher
