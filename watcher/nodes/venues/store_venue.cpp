#include "watcher/nodes/venues/store_venue.h"

#include <fmt/format.h>

#include "analysis/load/frame_keeper.h"
#include "analysis/load/load.h"
#include "record/bundle/bundle.h"
#include "record/bundle/pack.h"
#include "record/bytes.h"
#include "record/live/live_folder.h"
#include "watcher/nodes/exchange/round_json.h"

namespace ranktrace::watcher {
namespace {

// The store serves the job's own requests between two batches.
constexpr size_t kSummariesOfBatch = 64;

// Far more than the summaries of such a job expand to.
size_t room_for_summaries(int world_size) {
  return (size_t{1} << 30) + (size_t{64} << 10) * world_size;
}

bool take_room(std::string_view summary, size_t& room) {
  try {
    const size_t size = std::max(record::unpacked_size(summary), summary.size());
    if (size > room) return false;
    room -= size;
    return true;
  } catch (const record::ReadError&) {
    return false;
  }
}

std::string name_of_answer(int node) { return std::to_string(node); }

}  // namespace

bool StoreVenue::is_lost() const {
  return store_.is_closed() || store_.silence() >= timing::kLostNode;
}

bool StoreVenue::publish(const analysis::Job& node, analysis::Extent extent, uint32_t round) {
  using analysis::Extent;
  // An introduction must neither replace an answer nor pass for one.
  if (extent == Extent::identity && (has_answered_ || round != record::format::kOpeningRound))
    extent = Extent::recent;
  has_answered_ = extent != Extent::identity;
  std::vector<std::string> paths;
  for (const analysis::Record& rank : node.ranks) {
    paths.push_back(rank.path);
    own_ranks_.insert(rank.rank());
  }
  std::string summary = analysis::summarize(paths, extent, {seat_.meeting, round});
  if (summary.size() > nodes::kMaxStoreValue)
    summary = analysis::summarize(paths, Extent::recent, {seat_.meeting, round});
  return send(std::move(summary));
}

bool StoreVenue::send(std::string summary) {
  own_summary_ = std::move(summary);
  return store_.write(seat_.summary_key(seat_.node), own_summary_);
}

// The store may end before the next round, and the other nodes' answers must not seem outdated.
bool StoreVenue::publish_last(const analysis::Job& node, uint32_t next_round) {
  const bool has_ended_well = std::ranges::none_of(node.ranks, [](const analysis::Record& rank) {
    return rank.end.how != record::Ending::exit || rank.end.code != 0;
  });
  return publish(node, has_ended_well ? analysis::Extent::recent : analysis::Extent::whole,
                 next_round - 1);
}

bool StoreVenue::fetch_answers(uint32_t round) {
  const auto nodes = exchange_.read_attendance(round, timing::kLostNode);
  if (!nodes) return false;
  std::vector<nodes::Attendance> due;
  size_t room = room_for_summaries(seat_.world_size);
  for (const nodes::Attendance& node : *nodes) {
    if (node.node == seat_.node) continue;
    Answer& answer = answers_[node.node];
    // A silent node may have left its last words unasked.
    const bool is_silent = node.answered_round == 0 && !node.has_ended;
    if (is_silent || answer.attendance != node || !take_room(answer.summary, room))
      due.push_back(node);
  }
  for (std::span rest(due); !rest.empty();) {
    const std::span batch = rest.first(std::min(rest.size(), kSummariesOfBatch));
    rest = rest.subspan(batch.size());
    std::vector<std::string> keys;
    for (const nodes::Attendance& node : batch) keys.push_back(seat_.summary_key(node.node));
    auto summaries = store_.read(keys, timing::kLostNode);
    if (!summaries) return false;
    for (size_t index = 0; index < batch.size(); ++index) {
      std::string& summary = (*summaries)[index];
      answers_[batch[index].node] = {batch[index],
                                     take_room(summary, room) ? std::move(summary) : ""};
    }
  }
  return true;
}

analysis::Job StoreVenue::gather(uint32_t round, const std::string* live_folder) {
  if (!fetch_answers(round)) return {};
  std::vector<analysis::NamedPack> packs;
  if (live_folder == nullptr) packs.push_back({name_of_answer(seat_.node), own_summary_});
  for (const auto& [node, answer] : answers_) {
    if (!answer.summary.empty()) packs.push_back({name_of_answer(node), answer.summary});
  }
  analysis::FoundRecords found = analysis::read_packs(std::move(packs));

  // One wrong record spoils its node's whole answer, which is then neither used nor saved.
  std::set<std::string> refused;
  for (const analysis::UnreadableFile& file : found.unreadable) refused.insert(file.path);
  for (const analysis::Record& rank : found.records) {
    if (!rank.is_summary() || rank.meeting.id != seat_.meeting || rank.meeting.round == 0 ||
        rank.identity.world_size != seat_.world_size ||
        (own_ranks_.contains(rank.rank()) && rank.path != name_of_answer(seat_.node)))
      refused.insert(rank.path);
  }
  std::erase_if(found.records, [&](const auto& rank) { return refused.contains(rank.path); });
  std::erase_if(answers_,
                [&](const auto& entry) { return refused.contains(name_of_answer(entry.first)); });
  found.unreadable.clear();

  if (live_folder != nullptr) {
    for (analysis::Record& own :
         analysis::read_records({live_folder, 1}, std::nullopt, {}).records) {
      own.meeting = {seat_.meeting, round};
      found.records.push_back(std::move(own));
    }
  }
  analysis::Job job = analysis::job_from(std::move(found), round);
  job.folder = job_folder();
  return job;
}

bool StoreVenue::keep(const std::string& live_folder, uint32_t round) {
  if (!record::save_records(live_folder, job_folder(), analysis::frame_keeper(), round))
    return false;
  std::string bundle;
  for (const auto& [node, answer] : answers_) {
    if (!answer.summary.empty()) bundle += record::as_bundle_lines(answer.summary);
  }
  return bundle.empty() ||
         common::replace_file(fmt::format("{}/{}", job_folder(), kSummariesName), bundle);
}

void StoreVenue::share_outcome(std::string_view outcome) {
  store_.write(seat_.key("outcome"), outcome);
}

std::string StoreVenue::read_outcome() {
  return store_.read(seat_.key("outcome")).value_or("").substr(0, nodes::kMaxRoundBytes);
}

}  // namespace ranktrace::watcher
