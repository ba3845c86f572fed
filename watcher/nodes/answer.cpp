#include "watcher/nodes/answer.h"

#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/load/frame_keeper.h"
#include "common/files.h"
#include "record/bundle/pack.h"
#include "record/image.h"
#include "record/live/live_folder.h"

namespace ranktrace::watcher {
namespace {

using analysis::Record;
using common::Path;

constexpr uint32_t kShortHistory = 64;

Path pack_path(const Answer& answer) {
  return Path::of(answer.job_folder, "/node-", answer.node_name, record::kPackSuffix);
}

// A rank that exits saves its own record, but can neither unwind a stack nor see its own death.
bool has_saved_itself(const Answer& answer, const Record& rank) {
  record::Image image;
  return rank.end.how == record::Ending::exit && rank.end.code == 0 &&
         !analysis::owes_finalize(rank) &&
         std::ranges::none_of(rank.snapshots,
                              [](const auto& each) { return each.machine_state != nullptr; }) &&
         image.load(record::rank_record_path(answer.job_folder, rank.rank()).c_str(), 0) ==
             record::LoadResult::ok &&
         image.header().end.how == record::Ending::exit;
}

}  // namespace

bool publish_recent_operations(const Answer& answer, const analysis::Job& node) {
  const uint32_t history = answer.round == record::format::kOpeningRound ? 0 : kShortHistory;
  record::PackWriter pack;
  record::Image image;
  for (const Record& rank : node.ranks) {
    if (image.load(rank.path.c_str(), history) != record::LoadResult::ok) continue;
    image.mark_as_answer(answer.round);
    if (const std::string_view bytes = image.seal(analysis::frame_keeper()); !bytes.empty())
      pack.add(record::PartKind::record, bytes);
  }
  return common::replace_file(pack_path(answer), pack.finish());
}

bool publish_whole_records(const Answer& answer, const analysis::Job& node) {
  bool is_saved = true;
  for (const auto* records : {&node.ranks, &node.workers}) {
    for (const Record& one : *records) {
      if (records == &node.ranks && has_saved_itself(answer, one)) continue;
      is_saved = record::save_record(Path::of(one.path), answer.job_folder,
                                     analysis::frame_keeper(), answer.round) &&
                 is_saved;
    }
  }
  if (is_saved) withdraw_recent_operations(answer);
  return is_saved;
}

void withdraw_recent_operations(const Answer& answer) { unlink(pack_path(answer).c_str()); }

bool spans_nodes(const analysis::Job& job) {
  return std::any_of(job.ranks.begin(), job.ranks.end(),
                     [](const auto& rank) { return rank.meeting.round != 0; });
}

}  // namespace ranktrace::watcher
