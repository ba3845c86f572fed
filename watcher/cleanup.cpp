#include "watcher/cleanup.h"

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <regex>

#include "common/process.h"
#include "common/timing.h"
#include "record/live/live_folder.h"

namespace ranktrace::watcher {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kSecondsOfDay = timing::kDay / timing::kSecond;

std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error))
    entries.push_back(entry->path());
  return entries;
}

// In seconds. Nothing for a link, a file, or another user's folder.
std::optional<int64_t> change_time_of_own(const fs::path& folder) {
  struct stat status {};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid())
    return std::nullopt;
  return status.st_mtim.tv_sec;
}

bool is_named(const fs::path& path, const std::regex& pattern) {
  return std::regex_match(path.filename().string(), pattern);
}

bool has_live_rank(const fs::path& folder) {
  const std::vector<fs::path> entries = entries_of(folder);
  return std::any_of(entries.begin(), entries.end(), [](const fs::path& entry) {
    if (entry.extension() != record::kRecordSuffix) return false;
    const record::LiveHeader header(common::Path::of(entry.string()));
    return header && common::is_alive(header->identity.pid, header->identity.start_ticks);
  });
}

}  // namespace

void remove_old_jobs(const std::string& saved, uint64_t days) {
  const std::regex job(R"(job-([0-9]+-[0-9a-f]+|[0-9a-f]+\.[0-9]+))");
  const std::regex ours(
      R"(\.meeting|\.?((rank|worker)-[0-9]+\.rec|node-[0-9]+\.pack|report\.txt)[.0-9]*)");
  const auto now = change_time_of_own(saved);
  if (days == 0 || !now) return;
  for (const fs::path& folder : entries_of(fs::path(saved).parent_path())) {
    const auto changed = is_named(folder, job) ? change_time_of_own(folder) : std::nullopt;
    if (!changed || *changed > *now ||
        static_cast<uint64_t>(*now - *changed) / kSecondsOfDay < days)
      continue;
    const std::vector<fs::path> entries = entries_of(folder);
    std::error_code ignored;
    if (std::all_of(entries.begin(), entries.end(),
                    [&](const auto& each) { return is_named(each, ours); }))
      fs::remove_all(folder, ignored);
  }
}

void remove_abandoned_attempts(const std::string& live_root) {
  const std::regex attempt(R"([0-9a-f]+\.[0-9]+)");
  const int64_t now = common::wall_time() / common::kSecond;
  std::error_code ignored;
  for (const fs::path& folder : entries_of(live_root)) {
    const auto changed = is_named(folder, attempt) ? change_time_of_own(folder) : std::nullopt;
    if (!changed || now - *changed < timing::kAbandonedLiveFolder / timing::kSecond ||
        record::has_watcher(folder.string()) || has_live_rank(folder))
      continue;
    fs::remove_all(folder, ignored);
    for (const fs::path& link : entries_of(live_root)) {
      if (fs::read_symlink(link, ignored).parent_path() == folder) fs::remove(link, ignored);
    }
  }
}

}  // namespace ranktrace::watcher
