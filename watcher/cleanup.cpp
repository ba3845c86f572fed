#include "watcher/cleanup.h"

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <regex>
#include <vector>

#include "common/process.h"
#include "common/timing.h"
#include "record/image.h"
#include "record/live/presumed_records.h"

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

std::vector<fs::path> records_in(const fs::path& folder) {
  std::vector<fs::path> records = entries_of(folder);
  std::erase_if(records,
                [](const fs::path& each) { return each.extension() != record::kRecordSuffix; });
  return records;
}

bool has_live_rank(const fs::path& folder) {
  return std::ranges::any_of(records_in(folder), [](const fs::path& entry) {
    const record::LiveHeader header(common::Path::of(entry.string()));
    return header && common::is_alive(header->identity.pid, header->identity.start_ticks);
  });
}

// A live folder is often in memory, and most of a record is room that its rank reserved. No byte of
// the file changes.
void give_back_unused_room(const fs::path& path) {
  record::Image image;
  if (image.load(path.c_str(), 0) != record::LoadResult::ok || !image.is_live()) return;
  const auto used = static_cast<off_t>(record::end_of_sections(image.directory()));
  const common::File file(path.c_str(), O_WRONLY | O_NOFOLLOW);
  fallocate(file.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, used,
            record::format::kMaxFileSize);
}

bool is_stale_wrapper_mark(const fs::path& path) {
  const std::string name = path.filename();
  if (!name.starts_with(record::kWrapperPrefix)) return false;
  std::string_view rest = std::string_view(name).substr(record::kWrapperPrefix.size());
  const auto pid = common::parse_unsigned(common::take_field(rest, '-'));
  const auto start_ticks = common::parse_unsigned(rest);
  return pid && start_ticks && !common::is_alive(static_cast<pid_t>(*pid), *start_ticks);
}

}  // namespace

void remove_old_jobs(const std::string& saved, uint64_t days) {
  const std::regex job(R"(job-([0-9]+-[0-9a-f]+|[0-9a-f]+\.[0-9]+))");
  const std::regex ours(
      R"(\.meeting|\.?((rank|worker|presumed)-[-0-9]+\.rec|node-[0-9]+\.pack|report\.txt|summaries\.bundle)[.0-9]*)");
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

void tidy_live_root(const std::string& live_root, uint64_t days) {
  const std::regex attempt(R"([0-9a-f]+\.[0-9]+)");
  const int64_t now = common::wall_time() / common::kSecond;
  std::error_code ignored;
  for (const fs::path& entry : entries_of(live_root)) {
    const bool is_stale_starter_link =
        entry.filename().string().starts_with(record::kStarterPrefix) &&
        !fs::exists(entry, ignored);
    if (is_stale_wrapper_mark(entry) || is_stale_starter_link) fs::remove(entry, ignored);
    const auto changed = is_named(entry, attempt) ? change_time_of_own(entry) : std::nullopt;
    if (!changed || now - *changed < timing::kAbandonedLiveFolder / timing::kSecond ||
        record::has_watcher(entry.string()) || has_live_rank(entry))
      continue;
    for (const fs::path& link : entries_of(live_root)) {
      if (fs::read_symlink(link, ignored).parent_path() == entry) fs::remove(link, ignored);
    }
    const std::vector<fs::path> records = records_in(entry);
    if (records.empty() ||
        (days != 0 && static_cast<uint64_t>(now - *changed) / kSecondsOfDay >= days)) {
      fs::remove_all(entry, ignored);
    } else {
      std::ranges::for_each(records, give_back_unused_room);
    }
  }
}

}  // namespace ranktrace::watcher
