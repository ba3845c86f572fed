#include "plugin/identity/meeting.h"

#include "plugin/identity/process_facts.h"
#include "record/live/live_folder.h"
#include "record/live/shared_folder.h"

namespace ranktrace::plugin {
namespace {

using common::Path;
namespace format = record::format;

// The node's first rank chooses for all of them.
Path folder_of_node(const Path& live_folder, const format::Identity& identity,
                    std::string_view kept) {
  const Path link = record::shared_link(live_folder);
  if (const Path known = record::read_link(link); !known.empty()) return known;
  const Path chosen = record::choose_job_folder(absolute_path(kept), identity, true);
  if (!chosen.empty()) (void)!symlink(chosen.c_str(), link.c_str());
  return record::read_link(link);
}

}  // namespace

Path join_meeting(const Path& live_folder, format::Header& rank, std::string_view kept) {
  const format::Identity& identity = rank.identity;
  if (kept.empty() || identity.job == 0 || std::max(identity.local_size, 1) >= identity.world_size)
    return {};
  const Path folder = folder_of_node(live_folder, identity, kept);
  const uint64_t id = folder.empty() ? 0 : record::enter_meeting(folder, identity);
  if (id == 0) return {};
  record::shared(rank.meeting.id).store(id);
  return folder;
}

}  // namespace ranktrace::plugin
