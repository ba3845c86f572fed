#include "watcher/fleet/target.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <thread>

#include "common/timing.h"
#include "report/text/terminal.h"

namespace ranktrace::watcher {
namespace {

using common::File;

constexpr mode_t kPublicMode = 0644;

[[noreturn]] void fail(int error) { throw std::system_error(error, std::generic_category()); }

struct RegularFile {
  File file;
  size_t size;
};

RegularFile open_regular(const std::string& path, int flags) {
  File file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags,
                 kPublicMode));
  // A FIFO without a reader gives ENXIO.
  if (!file && errno != ENXIO) fail(errno);
  struct stat status {};
  if (!file || fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode))
    throw std::runtime_error("not a regular file");
  return {std::move(file), static_cast<size_t>(status.st_size)};
}

}  // namespace

void Target::apply(const std::string& folder, Change change) {
  const auto ends_within = [&](int64_t limit) {
    return pending_.wait_for(std::chrono::nanoseconds(limit)) == std::future_status::ready;
  };
  if (path_.empty() || (pending_.valid() && !ends_within(0))) return;
  try {
    std::packaged_task<void(const std::string&)> task(std::move(change));
    pending_ = task.get_future();
    std::thread(std::move(task), (std::filesystem::path(folder) / path_).string()).detach();
    if (!ends_within(timing::kFleetWrite)) return warn_once("its file system does not answer");
    pending_.get();
  } catch (const std::exception& error) {
    warn_once(error.what());
  }
}

void Target::warn_once(std::string_view trouble) {
  if (!std::exchange(has_warned_, true))
    report::warn(fmt::format("{}={} cannot be written ({}); the job is not affected", name_, path_,
                             trouble));
}

void replace_public_file(const std::string& path, std::string_view bytes) {
  if (!common::within_file_size_limit(bytes.size())) fail(errno);
  const std::string draft = fmt::format("{}.{}", path, common::now());
  const File file = open_regular(draft, O_EXCL).file;
  if (fchmod(file.descriptor(), kPublicMode) == 0 && common::write_all(file.descriptor(), bytes) &&
      rename(draft.c_str(), path.c_str()) == 0)
    return;
  const int error = errno;
  unlink(draft.c_str());
  fail(error);
}

void append_line(const std::string& path, std::string_view line) {
  const auto [file, size] = open_regular(path, O_APPEND);
  if (!common::within_file_size_limit(size + line.size())) fail(errno);
  // One call, so that no other job's line can come in between.
  const ssize_t written = write(file.descriptor(), line.data(), line.size());
  if (written < 0) fail(errno);
  if (written == std::ssize(line)) return;
  const off_t end = lseek(file.descriptor(), 0, SEEK_CUR);
  if (lseek(file.descriptor(), 0, SEEK_END) == end)
    (void)!ftruncate(file.descriptor(), end - written);
  fail(ENOSPC);
}

void overwrite_in_place(const std::string& path, std::string text) {
  const auto [file, size_before] = open_regular(path, 0);
  // The container may end between the two calls. Blanks then hide the rest of the last message.
  constexpr size_t kMostBlanks = 4096;
  const size_t size = text.size();
  text.resize(std::max(size, std::min(size_before, kMostBlanks)), ' ');
  if (!common::within_file_size_limit(text.size()) || !common::write_all(file.descriptor(), text) ||
      ftruncate(file.descriptor(), static_cast<off_t>(size)) != 0)
    fail(errno);
}

}  // namespace ranktrace::watcher
