#include "plugin/stacks/idle_threads.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "common/files.h"
#include "common/process.h"
#include "plugin/python/api.h"
#include "plugin/python/frames.h"
#include "plugin/python/layout.h"

namespace ranktrace::plugin {
namespace {

// Their loops only display, log or pass on what other threads give them.
constexpr std::array<std::string_view, 7> kHelpers{"/tqdm/_monitor.py",
                                                   "/multiprocessing/queues.py",
                                                   "/logging/handlers.py",
                                                   "/torch/utils/data/_utils/pin_memory.py",
                                                   "/torch/_inductor/compile_worker/",
                                                   "/tensorboard/summary/writer/",
                                                   "/wandb/sdk/"};

// A thread that sleeps elsewhere may be woken by native code.
constexpr std::array<std::string_view, 2> kLockWaits{"/threading.py",
                                                     "/concurrent/futures/thread.py"};

struct Threads {
  std::array<pid_t, 256> ids;
  size_t count;

  void add(pid_t id) {
    if (count < ids.size()) ids[count++] = id;
  }
  [[nodiscard]] bool has(pid_t id) const {
    return std::count(ids.data(), ids.data() + count, id) != 0;
  }
};

Threads threads_of_job;
Threads threads_of_runtime;

template <typename Visit>
void for_each_thread(Visit visit) {
  common::for_each_name("/proc/self/task", [&](std::string_view name) {
    visit(static_cast<pid_t>(common::parse_unsigned(name).value_or(0)));
  });
}

bool is_in(const python::Frame& frame, std::span<const std::string_view> places) {
  const common::Path file = python::file_of(frame);
  return std::ranges::any_of(places,
                             [&](std::string_view place) { return common::contains(file, place); });
}

bool sleeps_until_woken(pid_t thread) {
  std::array<char, 256> buffer{};
  const auto path = common::Text<64>::of("/proc/self/task/", thread, "/syscall");
  return common::is_endless_wait_for_lock(common::read_start(path.c_str(), buffer));
}

// Linux numbers a thread's clock after the thread.
pid_t id_of(const void* python_thread) {
  clockid_t clock = 0;
  const auto handle = python::field<pthread_t>(python_thread, python::api()->layout->thread_id);
  return pthread_getcpuclockid(handle, &clock) == 0 ? ~clock >> 3 : 0;
}

bool is_idle(const void* python_thread) {
  python::Frames frames;
  python::capture_of(python_thread, frames);
  // A native thread keeps its state between callbacks, such as autograd's.
  if (frames.count == 0) return sleeps_until_woken(id_of(python_thread));
  // What the thread runs comes after the frames that start it.
  auto target = frames.span().rbegin();
  while (target + 1 != frames.span().rend() && is_in(*target, kLockWaits)) ++target;
  return is_in(*target, kHelpers) ||
         (is_in(frames.span().front(), kLockWaits) && sleeps_until_woken(id_of(python_thread)));
}

// One thread may wake another that has been looked at already, and then sleep itself.
template <typename Look>
bool holds_twice(Look look) {
  const bool held_at_first = look();
  return held_at_first && look();
}

}  // namespace

bool are_other_python_threads_idle(const void* python_thread) {
  return holds_twice([&] {
    constexpr size_t kMaxThreads = 1024;
    const void* other = python::first_thread_beside(python_thread);
    for (size_t count = 0; other != nullptr; other = python::thread_after(other)) {
      if (++count > kMaxThreads || (other != python_thread && !is_idle(other))) return false;
    }
    return true;
  });
}

void note_threads_of_job() {
  const common::KeepErrno keep;
  for_each_thread([](pid_t id) { threads_of_job.add(id); });
}

void note_threads_of_runtime() {
  const common::KeepErrno keep;
  if (threads_of_job.count == threads_of_job.ids.size()) return;
  for_each_thread([](pid_t id) {
    if (!threads_of_job.has(id)) threads_of_runtime.add(id);
  });
}

bool do_other_threads_sleep(pid_t thread) {
  return holds_twice([&] {
    bool has_seen_itself = false;
    bool all_sleep = true;
    for_each_thread([&](pid_t other) {
      has_seen_itself = has_seen_itself || other == thread;
      if (other != thread && other != gettid() && !threads_of_runtime.has(other))
        all_sleep = all_sleep && sleeps_until_woken(other);
    });
    return has_seen_itself && all_sleep;
  });
}

}  // namespace ranktrace::plugin
