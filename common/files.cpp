#include "common/files.h"

#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstdio>

#include "common/clock.h"
#include "common/text.h"

namespace ranktrace::common {

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    bytes.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

size_t read_at(int descriptor, std::span<char> buffer, size_t offset) {
  size_t size = 0;
  while (size < buffer.size()) {
    const ssize_t got = pread(descriptor, buffer.data() + size, buffer.size() - size,
                              static_cast<off_t>(offset + size));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) break;
    size += static_cast<size_t>(got);
  }
  return size;
}

std::string_view read_start(const char* path, std::span<char> buffer) {
  const File file(path, O_RDONLY | O_NONBLOCK);
  return {buffer.data(), file ? read_at(file.descriptor(), buffer, 0) : 0};
}

bool replace_file(std::string_view path, std::string_view bytes) {
  if (!within_file_size_limit(bytes.size())) return false;
  // A draft that was there before would keep its owner and its mode.
  const Path draft = Path::of(folder_of(path), "/.", base_name(path), '.', getpid(), '.', now());
  const File file(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL);
  if (!file) return false;
  if (write_all(file.descriptor(), bytes) && rename(draft.c_str(), Path::of(path).c_str()) == 0) {
    return true;
  }
  const KeepErrno keep;
  unlink(draft.c_str());
  return false;
}

bool make_folders(std::string_view path) {
  for (size_t slash = path.find('/', 1); slash != std::string_view::npos;
       slash = path.find('/', slash + 1)) {
    mkdir(Path::of(slice(path, 0, slash)).c_str(), 0755);
  }
  return mkdir(Path::of(path).c_str(), 0700) == 0 || errno == EEXIST;
}

bool within_file_size_limit(size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

File lock_path(const char* path, int64_t limit) {
  File file(path, O_RDONLY);
  const auto locked = [&] { return flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0; };
  return file && wait_until(limit, locked) ? std::move(file) : File();
}

}  // namespace ranktrace::common
