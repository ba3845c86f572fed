#include "watcher/live/events.h"

#include <sys/epoll.h>
#include <sys/syscall.h>

#include <stdexcept>

#include "common/clock.h"
#include "record/live/live_folder.h"

namespace ranktrace::watcher {
namespace {

constexpr int kBellTag = INT32_MIN;

bool add(const common::File& epoll, int descriptor, int tag) {
  epoll_event event{EPOLLIN, {.fd = tag}};
  return epoll_ctl(epoll.descriptor(), EPOLL_CTL_ADD, descriptor, &event) == 0;
}

}  // namespace

Events::Events() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!add(epoll_, record::kBellDescriptor, kBellTag)) {
    throw std::runtime_error("`watch` is started by a job's first rank, not by hand");
  }
}

bool Events::watch_process(pid_t pid, int tag) {
  common::File process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!process || !add(epoll_, process.descriptor(), tag)) return false;
  processes_.insert_or_assign(tag, std::move(process));
  return true;
}

std::vector<int> Events::wait(int64_t limit) {
  std::array<epoll_event, 256> ready{};
  const int count = epoll_wait(epoll_.descriptor(), ready.data(), ready.size(),
                               static_cast<int>(limit / common::kMillisecond));
  std::vector<int> dead;
  for (const epoll_event& event : std::span(ready.data(), std::max(count, 0))) {
    if (const int tag = event.data.fd; tag != kBellTag) {
      dead.push_back(tag);
      processes_.erase(tag);
    }
  }
  std::array<char, 512> rings{};
  while (read(record::kBellDescriptor, rings.data(), rings.size()) > 0) {
  }
  return dead;
}

}  // namespace ranktrace::watcher
