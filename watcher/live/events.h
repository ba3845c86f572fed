// What wakes the watcher: a rank's ring of the bell, or the death of a process.
#pragma once

#include <map>
#include <vector>

#include "common/files.h"

namespace ranktrace::watcher {

class Events {
 public:
  Events();

  // False on a kernel without pidfd, or if the process is gone already.
  bool watch_process(pid_t pid, int tag);

  // The tags of the processes that died, in the order of their deaths.
  std::vector<int> wait(int64_t limit);

 private:
  common::File epoll_;
  std::map<int, common::File> processes_;
};

}  // namespace ranktrace::watcher
