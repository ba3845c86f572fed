#include "common/ownership.h"

#include <sys/stat.h>

#include "common/clock.h"

namespace ranktrace::common {
namespace {

constexpr int kMaxLinkDepth = 8;

// A container without privileges shows all of its host's users, root too, as this one.
bool is_unmapped(uid_t user) {
  constexpr uid_t kOverflowUser = 65534;
  std::array<char, 64> buffer{};
  return user == kOverflowUser &&
         !contains(read_start("/proc/self/uid_map", buffer), " 4294967295");
}

bool is_foreign(const struct stat& status) {
  return status.st_uid != geteuid() && status.st_uid != 0 && !is_unmapped(status.st_uid);
}

bool is_exposed(const struct stat& status) {
  // By convention, a group with its user's number has no other member.
  const bool is_private_group = status.st_gid == geteuid() && status.st_gid == getegid();
  const mode_t writers = S_IWOTH | (is_private_group ? 0 : S_IWGRP);
  return is_foreign(status) || (S_ISDIR(status.st_mode) && (status.st_mode & writers) != 0 &&
                                (status.st_mode & S_ISVTX) == 0);
}

Path first_part_that(bool (*is_bad)(const struct stat&), std::string_view path, int depth = 0) {
  const Path whole = Path::of(path.starts_with('/') ? "" : "./", path, '/');
  for (size_t slash = whole.view().find('/', 1); slash != std::string_view::npos;
       slash = whole.view().find('/', slash + 1)) {
    const Path part = Path::of(slice(whole, 0, slash));
    struct stat status {};
    if (lstat(part.c_str(), &status) != 0) break;
    if (is_bad(status)) return part;
    if (!S_ISLNK(status.st_mode)) continue;
    std::array<char, PATH_MAX> target{};
    if (depth == kMaxLinkDepth || readlink(part.c_str(), target.data(), target.size() - 1) <= 0)
      return part;
    const std::string_view start =
        target[0] == '/' ? "" : slice(part, 0, part.view().rfind('/') + 1);
    const Path behind = first_part_that(is_bad, Path::of(start, target.data()), depth + 1);
    if (!behind.empty()) return behind;
  }
  return {};
}

// A network file system may give this user's files to another, as it does with root's.
bool gives_new_files_to(uid_t owner, std::string_view folder) {
  const Path trial = Path::of(folder, "/.trial.", getpid(), '.', now());
  const File file(trial.c_str(), O_WRONLY | O_CREAT | O_EXCL);
  struct stat status {};
  if (!file) return false;
  const bool is_same = fstat(file.descriptor(), &status) == 0 && status.st_uid == owner;
  unlink(trial.c_str());
  return is_same;
}

}  // namespace

File open_own(const char* path, int flags) {
  File file(path, flags | O_NOFOLLOW | O_NONBLOCK);
  struct stat status {};
  if (!file || (fstat(file.descriptor(), &status) == 0 && status.st_uid == geteuid())) return file;
  errno = EPERM;
  return File();
}

bool make_own_folder(std::string_view path) {
  struct stat status {};
  if (!make_folders(path) || lstat(Path::of(path).c_str(), &status) != 0) return false;
  const bool is_own = S_ISDIR(status.st_mode) &&
                      (status.st_uid == geteuid() || gives_new_files_to(status.st_uid, path));
  if (!is_own) errno = EPERM;
  return is_own;
}

Path foreign_part_of(std::string_view path) { return first_part_that(is_foreign, path); }

Path exposed_part_of(std::string_view path) { return first_part_that(is_exposed, path); }

}  // namespace ranktrace::common
