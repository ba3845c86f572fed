// ranktrace collect
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analysis/load/load.h"
#include "cli/bundle_writer.h"
#include "cli/commands/commands.h"
#include "common/settings.h"
#include "record/live/live_folder.h"
#include "report/text/terminal.h"
#include "watcher/live/snapshot_request.h"

namespace ranktrace::cli {
namespace {

using analysis::Job;
using analysis::Record;

// This task's number on its node, if a launcher has started it. Open MPI's tasks inherit Slurm's.
std::optional<uint64_t> local_task_number() {
  for (const char* variable : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"}) {
    if (const auto number = common::parse_unsigned(common::environment(variable))) return number;
  }
  if (common::environment("SLURM_STEP_ID").empty()) return std::nullopt;
  return common::parse_unsigned(common::environment("SLURM_LOCALID"));
}

std::vector<std::string> usual_places() {
  std::vector<std::string> places{std::string(common::records_folder())};
  if (record::is_private_root(record::live_root())) places.emplace_back(record::live_root().view());
  return places;
}

std::string host_name() {
  std::array<char, sizeof(record::format::Identity::host)> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// In a shared folder, each task finds all records, and takes those of its own host.
std::set<std::string> files_of(const Job& job, bool is_one_of_many) {
  const std::string host = host_name();
  const bool has_own = std::any_of(job.ranks.begin(), job.ranks.end(),
                                   [&](const Record& rank) { return rank.host == host; });
  std::set<std::string> files;
  for (const auto* records : {&job.ranks, &job.workers}) {
    for (const Record& one : *records) {
      if (one.is_bundled && !one.is_summary())
        throw std::runtime_error(one.path + " is a bundle already");
      if (!is_one_of_many || !has_own || one.host == host) files.insert(one.path);
    }
  }
  for (const analysis::SilentHost& silent : job.silent_hosts)
    files.insert(silent.files.begin(), silent.files.end());
  return files;
}

}  // namespace

int collect_command(const CollectOptions& options) {
  const auto task = local_task_number();
  if (task.value_or(0) != 0) return kExitHealthy;
  if (!task && isatty(STDOUT_FILENO) != 0)
    throw std::runtime_error("a bundle is not for a terminal; try: ranktrace collect > job.bundle");

  const std::vector<std::string> paths = options.paths.empty() ? usual_places() : options.paths;
  const Job job = analysis::load_job(paths, {.history = 0});
  for (const analysis::UnreadableFile& file : job.unreadable)
    report::warn(fmt::format("{}: {}", file.path, file.reason));
  if (job.ranks.empty()) {
    report::warn(
        fmt::format("{} has no readable record in {}", host_name(), fmt::join(paths, ", ")));
    // A launcher would answer a failure by ending the other nodes' tasks.
    return task ? kExitHealthy : kExitBadInput;
  }
  if (job.is_imported()) {
    report::warn(
        fmt::format("{} has only Flight Recorder dumps; copy them as they are", job.folder));
    return task ? kExitHealthy : kExitBadInput;
  }
  std::vector<const Record*> ranks;
  for (const Record& rank : job.ranks) ranks.push_back(&rank);
  if (common::is_on(common::setting::kSnapshots)) watcher::request_snapshots(ranks, true);

  BundleWriter bundle(
      options.history != 0 ? options.history : record::affordable_history(job.world_size),
      !options.raw);
  for (const std::string& file : files_of(job, task.has_value())) {
    try {
      bundle.add_file(file);
    } catch (const record::ReadError& error) {
      report::warn(fmt::format("{}: {}", file, error.what()));
    }
  }
  bundle.flush();
  return kExitHealthy;
}

}  // namespace ranktrace::cli
