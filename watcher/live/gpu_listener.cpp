#include "watcher/live/gpu_listener.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "common/gpu_errors.h"
#include "common/timing.h"
#include "watcher/live/nvml_abi.h"

namespace ranktrace::watcher {

struct GpuListener::Mailbox {
  std::mutex mutex;
  GpuNews news;
  std::atomic<bool> is_suspect = false;
};

namespace {

using nvml::Event;
using record::format::DeviceHealth;

constexpr unsigned kWaitMilliseconds = timing::as_milliseconds(timing::kGpuHealthWhenSuspect);
constexpr size_t kMaxEvents = 64;

// A function that this driver lacks is null.
struct Nvml {
#define RANKTRACE_MEMBER(member, symbol, parameters) int(*member) parameters;
  RANKTRACE_NVML_FUNCTIONS(RANKTRACE_MEMBER)
};

template <typename Function, typename... Arguments>
bool succeeds(Function* function, Arguments... arguments) {
  return function != nullptr && function(arguments...) == nvml::kSuccess;
}

Nvml load_nvml() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  Nvml calls{};
  if (library == nullptr) return calls;
#define RANKTRACE_BIND(member, symbol, parameters) \
  calls.member = reinterpret_cast<decltype(calls.member)>(dlsym(library, #symbol));
  RANKTRACE_NVML_FUNCTIONS(RANKTRACE_BIND)
  return succeeds(calls.initialize) ? calls : Nvml{};
}

template <typename Value, typename Function, typename... Arguments>
uint64_t reading_of(Function* function, Arguments... arguments) {
  Value value = 0;
  return succeeds(function, arguments..., &value) ? value : record::format::kUnknownReading;
}

DeviceHealth read_health(const Nvml& calls, void* device) {
  using Wide = unsigned long long;
  const auto errors = [&](int kind) {
    return reading_of<Wide>(calls.ecc_errors, device, kind, nvml::kSinceDriverLoad);
  };
  return {.time = common::now(),
          .clock_limits = reading_of<Wide>(calls.clock_limits, device),
          .clock = reading_of<unsigned>(calls.clock, device, nvml::kProcessorClock),
          .top_clock = reading_of<unsigned>(calls.top_clock, device, nvml::kProcessorClock),
          .temperature = reading_of<unsigned>(calls.temperature, device, nvml::kDieSensor),
          .corrected_errors = errors(nvml::kCorrected),
          .uncorrected_errors = errors(nvml::kUncorrected)};
}

// An idle GPU lowers its clock, and that must not replace what it did at work.
void update_health(const Nvml& calls, void* device, GpuListener::Mailbox& mailbox) {
  const DeviceHealth health = read_health(calls, device);
  const bool is_idle = health.clock_limits != record::format::kUnknownReading &&
                       (health.clock_limits & common::kGpuIsIdle) != 0;
  const std::lock_guard hold(mailbox.mutex);
  if (!is_idle) mailbox.news.health = health;
}

void wait_for_xid(const Nvml& calls, void* set, GpuListener::Mailbox& mailbox) {
  Event event{};
  const int result = set == nullptr ? -1 : calls.wait(set, &event, kWaitMilliseconds);
  if (result == nvml::kSuccess && event.type == nvml::kXidEvents) {
    const std::lock_guard hold(mailbox.mutex);
    if (mailbox.news.xids.size() < kMaxEvents)
      mailbox.news.xids.push_back({common::now(), static_cast<uint32_t>(event.data)});
  } else if (result != nvml::kTimeout) {
    std::this_thread::sleep_for(std::chrono::milliseconds(kWaitMilliseconds));
  }
}

void listen(const std::string& bus_id, GpuListener::Mailbox& mailbox) {
  static const Nvml calls = load_nvml();
  void* device = nullptr;
  void* set = nullptr;
  if (!succeeds(calls.find_device, bus_id.c_str(), &device)) return;
  if (calls.wait == nullptr || !succeeds(calls.create_set, &set) ||
      !succeeds(calls.add_to_set, device, nvml::kXidEvents, set))
    set = nullptr;
  // The pause grows with the job's age, so that a short job has readings too.
  const int64_t start = common::now();
  for (int64_t last = start;;) {
    wait_for_xid(calls, set, mailbox);
    const int64_t pause =
        mailbox.is_suspect.load() ? 0 : std::min(last - start, timing::kGpuHealthInterval);
    if (common::now() - last < pause) continue;
    update_health(calls, device, mailbox);
    last = common::now();
  }
}

}  // namespace

GpuListener::GpuListener(const std::string& bus_id) : mailbox_(std::make_shared<Mailbox>()) {
  try {
    std::thread([bus_id, mailbox = mailbox_] { listen(bus_id, *mailbox); }).detach();
  } catch (const std::system_error&) {
    // At a limit on threads, the watcher does without this GPU's news.
  }
}

GpuNews GpuListener::take_news(bool is_suspect) {
  mailbox_->is_suspect.store(is_suspect);
  const std::lock_guard hold(mailbox_->mutex);
  return {std::exchange(mailbox_->news.xids, {}), mailbox_->news.health};
}

}  // namespace ranktrace::watcher
