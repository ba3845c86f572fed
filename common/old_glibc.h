// What glibc before 2.30 and the headers of Linux before 5.6 lack. Where they do,
// scripts/cmake/old_glibc.cmake puts this in front of every file.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 30)
inline pid_t gettid() noexcept { return static_cast<pid_t>(syscall(SYS_gettid)); }

inline ssize_t getdents64(int folder, void* buffer, size_t size) noexcept {
  return syscall(SYS_getdents64, folder, buffer, size);
}
#endif

// x86-64 and AArch64 share these numbers. A kernel without the calls answers ENOSYS.
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
