#include "record/live/shared_folder.h"

#include "common/clock.h"
#include "common/hash.h"
#include "common/ownership.h"
#include "common/process.h"
#include "common/timing.h"

namespace ranktrace::record {
namespace {

using common::File;
using common::Path;

bool exists(const Path& path) { return access(path.c_str(), F_OK) == 0; }

common::Text<32> prefix_of(uint64_t token) {
  return common::Text<32>::of(kJobFolderPrefix, common::Hex{token >> 16}, '.');
}

uint64_t meeting_id(const Path& folder, const format::Identity& rank) {
  const Path path = meeting_path(folder, "id");
  uint64_t id = common::mix(rank.attempt, static_cast<uint64_t>(common::wall_time())) | 1U;
  const std::span bytes(reinterpret_cast<char*>(&id), sizeof id);
  if (const File file(path.c_str(), O_WRONLY | O_CREAT | O_EXCL); file)
    return common::write_all(file.descriptor(), {bytes.data(), bytes.size()}) ? id : 0;
  const auto is_written = [&] {
    return common::read_start(path.c_str(), bytes).size() == sizeof id;
  };
  return errno == EEXIST && common::wait_until(timing::kMeetingIdWrite, is_written) ? id : 0;
}

common::Text<96> start_of_names_on_this_node() {
  return common::Text<96>::of(common::Hex{common::node_id()}, '-');
}

}  // namespace

Path job_folder_in(std::string_view records, uint64_t token, uint64_t generation) {
  return Path::of(records, '/', prefix_of(token), generation);
}

bool create_job_folder(const Path& job_folder) {
  return common::make_own_folder(job_folder) &&
         common::make_folders(meeting_path(job_folder, "ranks")) &&
         common::make_folders(meeting_path(job_folder, "nodes"));
}

Path choose_job_folder(std::string_view records, const format::Identity& rank, bool create) {
  constexpr int kMaxTries = 8;
  const uint64_t token = common::mix(rank.job, static_cast<uint64_t>(rank.world_size));
  const auto prefix = prefix_of(token);
  uint64_t latest = 1;
  common::for_each_name(Path::of(records).c_str(), [&](std::string_view name) {
    if (!name.starts_with(prefix)) return;
    latest = std::max(
        latest, common::parse_unsigned(common::slice(name, prefix.view().size())).value_or(0));
  });
  for (int tries = 0; tries < kMaxTries; ++tries) {
    const Path folder = job_folder_in(records, token, latest + tries);
    if (!exists(meeting_path(folder, "closed")) &&
        !exists(meeting_path(folder, "ranks/", rank.rank)) &&
        (!create || create_job_folder(folder)))
      return folder;
  }
  return {};
}

uint64_t enter_meeting(const Path& job_folder, const format::Identity& rank) {
  const uint64_t id = meeting_id(job_folder, rank);
  if (id != 0) {
    const File claim(meeting_path(job_folder, "ranks/", rank.rank).c_str(), O_WRONLY | O_CREAT);
  }
  return id;
}

common::Text<96> name_of_launch(pid_t launcher) {
  const auto status = common::process_status(launcher);
  return common::Text<96>::of(start_of_names_on_this_node(), launcher, '-',
                              status ? status->start_ticks : 0);
}

Path launch_note(std::string_view records, std::string_view launch) {
  return Path::of(records, "/.launch-", launch);
}

void show_folder_to_launcher(const format::Identity& rank, std::string_view job_folder) {
  const std::string_view launch = common::environment(kLaunchVariable);
  const std::string_view records = common::folder_of(job_folder);
  // Under torchrun, each node has a launcher and a log of its own.
  if (rank.rank == 0 && rank.launcher != Launcher::torchrun && !launch.empty() &&
      !launch.starts_with(start_of_names_on_this_node()) && common::make_folders(records))
    common::replace_file(launch_note(records, launch), job_folder);
}

}  // namespace ranktrace::record
