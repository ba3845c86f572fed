#include "plugin/identity/attempt.h"

#include <sys/stat.h>

#include "common/hash.h"
#include "common/process.h"
#include "common/settings.h"
#include "plugin/identity/distant_launcher.h"
#include "plugin/identity/meeting.h"
#include "plugin/identity/process_facts.h"
#include "plugin/identity/watcher_start.h"
#include "plugin/identity/wrappers.h"
#include "plugin/notice.h"
#include "plugin/stacks/machine.h"
#include "record/live/live_folder.h"

namespace ranktrace::plugin {
namespace {

using common::Hex;
using common::Path;
namespace format = record::format;
namespace setting = common::setting;

constexpr int kMaxWorkerRecords = 16;
constexpr record::Capacity kWorkerCapacity{
    .operations = 1, .groups = 1, .throws = 1, .arena_bytes = 512U << 10};

void describe_process(format::Identity& identity) {
  const auto status = common::process_status(getpid());
  identity.pid = getpid();
  identity.start_ticks = status ? status->start_ticks : 0;
  identity.start_wall_time = process_facts().start_wall_time;
}

format::Identity identity_of(const Launch& launch, std::string_view folder) {
  format::Identity identity{};
  describe_process(identity);
  identity.node = common::node_id();
  identity.attempt = common::mix_text(identity.node, folder);
  identity.job = launch.job;
  identity.rank = launch.rank;
  identity.world_size = launch.world_size;
  identity.local_size = launch.local_size;
  identity.launcher = launch.launcher;
  identity.launcher_pid = launch.launcher_pid;
  identity.launcher_start_ticks = launch.launcher_start_ticks;
  identity.machine = kElfMachine;
  gethostname(identity.host.data(), identity.host.size() - 1);
  return identity;
}

// Ranks that a rank of the same number and world size started form a job of their own.
bool is_nested(const Launch& launch) {
  const pid_t ancestor = ancestor_rank();
  if (ancestor == 0) return false;
  const record::LiveHeader header(record::pid_link(process_facts().live_root, ancestor));
  return header && header->identity.rank == launch.rank &&
         header->identity.world_size == launch.world_size;
}

// The latest folder with our key, unless another process was this rank there: then the launcher
// has started the ranks anew.
Path choose_folder(const Path& root, const Launch& launch) {
  const uint64_t key = common::mix(common::mix(launch.attempt_key, common::node_id()),
                                   launch.world_size * 2ULL + (is_nested(launch) ? 1 : 0));
  const auto prefix = common::Text<32>::of(Hex{key}, '.');
  uint64_t latest = 0;
  common::for_each_name(root.c_str(), [&](std::string_view name) {
    if (!name.starts_with(prefix)) return;
    const auto time = common::parse_unsigned(common::slice(name, prefix.view().size()));
    latest = std::max(latest, time.value_or(0));
  });
  if (latest != 0) {
    const Path folder = Path::of(root, '/', prefix, latest);
    const record::LiveHeader taken(record::rank_record_path(folder, launch.rank));
    if (!taken || taken->identity.pid == getpid()) return folder;
  }
  return Path::of(root, '/', prefix, std::max<uint64_t>(common::now(), latest + 1));
}

bool is_writable_folder(const Path& folder) {
  return common::make_folders(folder) && access(Path::of(folder, "/.").c_str(), W_OK | X_OK) == 0;
}

void describe_job(Session& session, std::string_view kept) {
  const format::Identity& identity = session.identity();
  session.save_folder = absolute_path(kept.empty() ? common::kUsualRecordsFolder : kept);
  session.save_folder << "/job-" << identity.launcher_pid << '-' << Hex{identity.attempt >> 32};
  session.note(format::kSaveFolder, session.save_folder);
  session.note(format::kStartFolder, process_facts().start_folder);
  if (!kept.empty()) session.note(format::kKeepWhenHealthy);

  const std::string_view error_file = common::environment("TORCHELASTIC_ERROR_FILE");
  if (identity.launcher == record::Launcher::torchrun && !error_file.empty() &&
      common::is_on(setting::kErrorFile)) {
    session.note(format::kErrorFile, absolute_path(error_file));
  }
}

void add_links(const Session& session) {
  const Path by_pid = record::pid_link(process_facts().live_root, getpid());
  unlink(by_pid.c_str());
  (void)!symlink(session.record_path.c_str(), by_pid.c_str());
  if (const auto run = common::environment(record::kRunVariable); !run.empty()) {
    const Path in_run = Path::of(run, '/', common::base_name(session.folder));
    (void)!symlink(session.folder.c_str(), in_run.c_str());
  }
}

}  // namespace

bool join_attempt(Session& session, const Launch& launch) {
  std::string_view kept = common::text_of(setting::kDir);
  if (!kept.empty() && !is_writable_folder(absolute_path(kept)))
    say_folder_is_ignored(launch, std::exchange(kept, {}));

  const Path& root = process_facts().live_root;
  common::File lock =
      record::prepare_live_root(root) ? record::lock_live_root(root) : common::File();
  if (!lock) {
    say_tracing_is_off(launch, root);
    return false;
  }
  session.folder = choose_folder(root, launch);
  session.record_path = record::rank_record_path(session.folder, launch.rank);
  const bool first = mkdir(session.folder.c_str(), 0700) == 0;
  if ((!first && errno != EEXIST) ||
      !session.writer.create(session.record_path.c_str(), identity_of(launch, session.folder))) {
    say_tracing_is_off(launch, root);
    rmdir(session.folder.c_str());
    return false;
  }
  describe_job(session, kept);
  add_links(session);
  tell_wrappers(launch);
  if (first) start_watcher(session.folder);
  // A shared file system may be slow, and the other ranks wait for the lock.
  lock = common::File();
  join_meeting(session);
  show_folder_to_launcher(session);
  record::ring_bell(session.folder);
  return true;
}

pid_t ancestor_rank() {
  // A worker may sit behind a shell, or be forked by a fork server.
  pid_t pid = getppid();
  for (int generation = 0; generation < 3 && pid > 1; ++generation) {
    const auto status = common::process_status(pid);
    if (!status) break;
    const record::LiveHeader header(record::pid_link(process_facts().live_root, pid));
    if (header && header->identity.start_ticks == status->start_ticks) return pid;
    pid = status->parent;
  }
  return 0;
}

bool join_as_worker(Session& session, pid_t rank_pid) {
  const Path link = record::pid_link(process_facts().live_root, rank_pid);
  const record::LiveHeader rank(link);
  std::array<char, PATH_MAX> target{};
  if (!rank || readlink(link.c_str(), target.data(), target.size() - 1) <= 0) return false;
  session.folder << common::folder_of(target.data());

  int workers = 0;
  common::for_each_name(session.folder.c_str(), [&](std::string_view name) {
    workers += name.starts_with("worker-") ? 1 : 0;
  });
  format::Identity identity = rank->identity;
  describe_process(identity);
  identity.role = record::Role::worker;
  session.record_path << session.folder << "/worker-" << getpid() << record::kRecordSuffix;
  return workers < kMaxWorkerRecords &&
         session.writer.create(session.record_path.c_str(), identity, kWorkerCapacity);
}

}  // namespace ranktrace::plugin
