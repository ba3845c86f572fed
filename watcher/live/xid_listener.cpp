#include "watcher/live/xid_listener.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "common/clock.h"
#include "common/timing.h"
#include "watcher/live/nvml_abi.h"

namespace ranktrace::watcher {

struct XidListener::Mailbox {
  std::mutex mutex;
  std::vector<std::string> new_devices;
  std::vector<XidEvent> events;
};

namespace {

using nvml::Event;

constexpr unsigned kWaitMilliseconds = timing::as_milliseconds(timing::kXidWait);
constexpr size_t kMaxEvents = 64;

struct Nvml {
#define RANKTRACE_MEMBER(member, symbol, parameters) int(*member) parameters;
  RANKTRACE_NVML_FUNCTIONS(RANKTRACE_MEMBER)
};

std::optional<Nvml> load_nvml() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  Nvml calls{};
#define RANKTRACE_BIND(member, symbol, parameters)                                  \
  calls.member = reinterpret_cast<decltype(calls.member)>(dlsym(library, #symbol)); \
  if (calls.member == nullptr) return std::nullopt;
  RANKTRACE_NVML_FUNCTIONS(RANKTRACE_BIND)
  return calls;
}

void listen(XidListener::Mailbox& mailbox) {
  const auto calls = load_nvml();
  void* set = nullptr;
  if (!calls || calls->initialize() != nvml::kSuccess || calls->create_set(&set) != nvml::kSuccess)
    return;
  std::map<void*, std::string> bus_ids;
  const auto take_new_devices = [&] {
    const std::lock_guard hold(mailbox.mutex);
    return std::exchange(mailbox.new_devices, {});
  };
  while (true) {
    for (const std::string& bus_id : take_new_devices()) {
      void* device = nullptr;
      if (calls->find_device(bus_id.c_str(), &device) == nvml::kSuccess &&
          calls->add_to_set(device, nvml::kXidEvents, set) == nvml::kSuccess) {
        bus_ids[device] = bus_id;
      }
    }
    Event event{};
    const int result = calls->wait(set, &event, kWaitMilliseconds);
    if (result == nvml::kSuccess && event.type == nvml::kXidEvents) {
      const std::lock_guard hold(mailbox.mutex);
      if (mailbox.events.size() == kMaxEvents) continue;
      mailbox.events.push_back(
          {bus_ids[event.device], static_cast<unsigned>(event.data), common::now()});
    } else if (result != nvml::kTimeout) {
      std::this_thread::sleep_for(std::chrono::milliseconds(kWaitMilliseconds));
    }
  }
}

}  // namespace

void XidListener::listen_to(const std::string& bus_id) {
  if (std::find(known_.begin(), known_.end(), bus_id) != known_.end()) return;
  known_.push_back(bus_id);
  const bool is_first = !mailbox_;
  if (is_first) mailbox_ = std::make_shared<Mailbox>();
  {
    const std::lock_guard hold(mailbox_->mutex);
    mailbox_->new_devices.push_back(bus_id);
  }
  if (!is_first) return;
  try {
    std::thread([mailbox = mailbox_] { listen(*mailbox); }).detach();
  } catch (const std::system_error&) {
    // At a limit on threads, the watcher does without Xid events.
  }
}

std::vector<XidEvent> XidListener::take_events() {
  if (!mailbox_) return {};
  const std::lock_guard hold(mailbox_->mutex);
  return std::exchange(mailbox_->events, {});
}

}  // namespace ranktrace::watcher
