// File access through system calls alone. A signal handler may call everything here.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

namespace ranktrace::common {

class File {
 public:
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(const char* path, int flags) : descriptor_(open(path, flags | O_CLOEXEC, 0600)) {}
  File(File&& other) noexcept : descriptor_(other.release()) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    const int error = errno;
    if (descriptor_ >= 0) close(descriptor_);
    errno = error;
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_;
};

// Hooks run between a job's call and its look at errno.
class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  KeepErrno& operator=(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

bool write_all(int descriptor, std::string_view bytes);

// The bytes read, which are fewer than asked for at the end of the file or after an error.
size_t read_at(int descriptor, std::span<char> buffer, size_t offset);

// As much of the file's start as fits; empty if it cannot be read.
std::string_view read_start(const char* path, std::span<char> buffer);

// Readers see the old file or the new one, never a part.
bool replace_file(std::string_view path, std::string_view bytes);

// Creates the folder, private to this user, and any missing parents, which only this user can
// change. A folder that is there already may be anybody's.
bool make_folders(std::string_view path);

// False, with errno set, if growing a file to `size` would raise SIGXFSZ.
bool within_file_size_limit(size_t size);

// An exclusive lock on a file or folder, held while the result lives. Closed if `limit` passes.
File lock_path(const char* path, int64_t limit);

// Calls `visit` with each name in the folder that does not start with a dot.
template <typename Visit>
void for_each_name(const char* folder, Visit visit) {
  const File listing(folder, O_RDONLY | O_DIRECTORY);
  alignas(dirent64) std::array<char, 2048> buffer{};
  ssize_t size = 0;
  while ((size = getdents64(listing.descriptor(), buffer.data(), buffer.size())) > 0) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + at);
      if (entry->d_name[0] != '.') visit(std::string_view(entry->d_name));
      at += entry->d_reclen;
    }
  }
}

}  // namespace ranktrace::common
