#include "cuda/completion.h"

#include <algorithm>
#include <optional>

#include "common/clock.h"
#include "common/files.h"
#include "common/gpu_errors.h"
#include "common/hash.h"
#include "common/spin_lock.h"
#include "common/timing.h"
#include "cuda/devices.h"
#include "cuda/failures.h"
#include "cuda/launches.h"
#include "cuda/modes.h"
#include "cuda/value_checks.h"
#include "plugin/monitor.h"

namespace ranktrace::cuda {
namespace {

using record::State;
using Hold = common::SpinLock::Hold;

// A start and an end for each operation in the record's ring.
constexpr size_t kCapacity = size_t{2} * record::Capacity{}.operations;

// Operations that were launched together share one event, which the last of them carries.
struct Pending {
  uint64_t operation;
  Advance advance;
  Owner context;
  uint64_t stream;  // Its key.
  Event event;
};

struct Spare {
  Owner context;
  Event event;
};

template <typename Item>
struct List {
  std::array<Item, kCapacity> items;
  size_t size;

  std::span<Item> span() { return {items.data(), size}; }
  void add(const Item& item) { items[size++] = item; }
};

// The lock guards the next three. `unfinished` counts the entries of `incoming` and `watched`.
common::SpinLock lock;
List<Pending> incoming;
List<Spare> pool;
size_t unfinished = 0;

List<Pending> watched;  // The monitor thread's alone.
std::atomic<bool> wants_release = false;
std::atomic<Observer> current_observer = nullptr;

Event take_event(Owner context) {
  {
    const Hold hold(lock);
    for (size_t index = pool.size; index-- > 0;) {
      if (pool.items[index].context != context) continue;
      return std::exchange(pool.items[index], pool.items[--pool.size]).event;
    }
  }
  // An event belongs to the context that is current when it is made.
  const bool switches = context.handle != current_context();
  if (switches && driver()->push_context(context.handle) != kSuccess) return nullptr;
  Event event = nullptr;
  const int result = driver()->create_event(&event, kEventWithoutTiming);
  if (switches) driver()->pop_context(&context.handle);
  return result == kSuccess ? event : nullptr;
}

void give_back(Owner context, Event event) {
  {
    const Hold hold(lock);
    if (pool.size < kCapacity) return pool.add({context, event});
  }
  driver()->destroy_event(event);
}

// One look of the monitor thread at its events.
class Round {
 public:
  Round() = default;
  Round(const Round&) = delete;
  Round& operator=(const Round&) = delete;
  ~Round() {
    if (context_.handle != nullptr) driver()->set_context(nullptr);
  }

  // `posted` if the work is still under way.
  State look_at(const Pending& work, uint64_t first_operation) {
    const auto busy = std::span(busy_streams_).first(busy_count_);
    if (std::find(busy.begin(), busy.end(), key_of(work)) != busy.end()) return State::posted;
    if (!enter(work.context)) return State::untracked;
    const int result = driver()->query_event(work.event);
    if (result == kSuccess) return State::completed;
    if (result == kNotReady) {
      if (busy_count_ < busy_streams_.size()) {
        fronts_[busy_count_] = {first_operation, work.advance};
        busy_streams_[busy_count_++] = key_of(work);
      }
      return State::posted;
    }
    if (!common::is_sticky(result) && !common::is_hardware_error(result)) return State::untracked;
    note_failure({record::ErrorKind::cuda_error, "cuEventQuery", result, Purpose::monitor});
    return State::failed;
  }

  void destroy(Owner context, Event event) {
    if (enter(context)) driver()->destroy_event(event);
  }

  [[nodiscard]] std::span<const Front> fronts() const { return {fronts_.data(), busy_count_}; }

 private:
  using StreamKey = std::pair<Context, uint64_t>;

  static StreamKey key_of(const Pending& work) { return {work.context.handle, work.stream}; }

  // False if the context has been reset. One that has faulted gives an error, and is still there.
  bool enter(Owner context) {
    if (context_ == context) return true;
    unsigned long long id = context.id;
    const auto id_of = driver()->context_id;
    const int result = id_of == nullptr ? kSuccess : id_of(context.handle, &id);
    if ((result != kSuccess && !common::is_sticky(result)) || id != context.id) return false;
    context_ = context;
    driver()->set_context(context.handle);
    note_current_device(*plugin::current_session());
    return true;
  }

  Owner context_{};
  std::array<StreamKey, 64> busy_streams_{};
  std::array<Front, 64> fronts_{};
  size_t busy_count_ = 0;
};

void destroy_pool(Round& round) {
  while (true) {
    Spare spare{};
    {
      const Hold hold(lock);
      if (pool.size == 0) return;
      spare = pool.items[--pool.size];
    }
    round.destroy(spare.context, spare.event);
  }
}

void poll_watched(Round& round, bool gives_up) {
  size_t kept = 0;
  for (size_t first = 0, last = 0; first < watched.size; first = ++last) {
    while (watched.items[last].event == nullptr) ++last;
    const Pending carrier = watched.items[last];
    State state = round.look_at(carrier, watched.items[first].operation);
    if (gives_up && state == State::posted) state = State::untracked;
    for (const Pending& work : watched.span().subspan(first, last + 1 - first)) {
      if (state == State::posted) {
        watched.items[kept++] = work;
      } else {
        work.advance(work.operation, state);
      }
    }
    // After an error, the event may have gone with its context.
    if (state == State::completed || gives_up) give_back(carrier.context, carrier.event);
  }
  const Hold hold(lock);
  unfinished -= std::exchange(watched.size, kept) - kept;
}

bool poll() {
  // In any other mode, a query would break a graph capture on another thread.
  static bool is_relaxed = false;
  if (int mode = kRelaxedCaptureMode; !is_relaxed) {
    is_relaxed = driver()->exchange_capture_mode(&mode) == kSuccess;
    if (!is_relaxed) return false;
  }
  const bool releases = wants_release.exchange(false);
  {
    const Hold hold(lock);
    for (const Pending& work : incoming.span()) watched.add(work);
    incoming.size = 0;
  }
  Round round;
  poll_watched(round, releases);
  if (releases) destroy_pool(round);
  const bool has_checks = collect_checks();
  if (const Observer observer = current_observer.load()) observer(round.fronts());
  record::format::Header& header = plugin::current_session()->header();
  record::shared(header.gpu.poll_time).store(common::now());
  // The observer also counts the time for which a host waits for its kernels.
  return watched.size > 0 || has_checks || record::shared(header.watch.cuda_calls).load() != 0;
}

bool enqueue(const Pending& carrier, std::span<const uint64_t> operations) {
  const Hold hold(lock);
  if (unfinished + operations.size() > kCapacity) return false;
  unfinished += operations.size();
  for (const uint64_t operation : operations) incoming.add({operation, carrier.advance});
  incoming.items[incoming.size - 1] = carrier;
  return true;
}

}  // namespace

std::optional<Owner> owner_of(Context context) {
  Owner owner{context, 0};
  const auto id_of = driver()->context_id;
  return id_of == nullptr || id_of(context, &owner.id) == kSuccess ? std::optional(owner)
                                                                   : std::nullopt;
}

Track::Track(Stream stream, bool may_be_captured) : stream_(stream) {
  const common::KeepErrno keep;
  is_captured_ = may_be_captured && is_capturing(stream);
  Context context = nullptr;
  if (!is_captured_ && modes().events && current_context() != nullptr &&
      driver()->stream_context(stream, &context) == kSuccess && plugin::give_monitor(poll)) {
    owner_ = owner_of(context).value_or(Owner{});
  }
}

void Track::follow(std::span<const uint64_t> operations, Advance advance) const {
  const common::KeepErrno keep;
  if (owner_.handle != nullptr && post(operations, advance)) return;
  for (const uint64_t operation : operations) {
    advance(operation, is_captured_ ? State::captured : State::untracked);
  }
}

bool Track::post(std::span<const uint64_t> operations, Advance advance) const {
  Event event = take_event(owner_);
  if (event == nullptr || driver()->record_event(event, stream_) != kSuccess) return false;
  // Before the monitor thread can say anything later about them.
  for (const uint64_t operation : operations) advance(operation, State::posted);
  if (!enqueue({operations.back(), advance, owner_, stream_key(stream_, false), event},
               operations)) {
    give_back(owner_, event);
    return false;
  }
  plugin::keep_monitor_awake();
  return true;
}

uint32_t stream_id(Stream stream, Context context) {
  const bool is_default = reinterpret_cast<uintptr_t>(stream) <= kPerThreadStream;
  const uint64_t hash = common::mix(stream_key(stream, false), is_default ? context : nullptr);
  return static_cast<uint32_t>(hash >> 32) | 1U;
}

bool is_capturing(Stream stream) {
  int status = 0;
  const int result = driver() == nullptr ? kNoDriver : driver()->is_capturing(stream, &status);
  return result == kWouldJoinCapture || (result == kSuccess && status != 0);
}

uint32_t capture_on(Stream stream) {
  const common::KeepErrno keep;
  int status = 0;
  uint64_t id = 0;
  const auto ask = driver() == nullptr ? nullptr : driver()->capture_info;
  const bool is_known = ask != nullptr &&
                        ask(stream, &status, &id, nullptr, nullptr, nullptr, nullptr) == kSuccess &&
                        status == kCaptureIsActive;
  return is_known ? static_cast<uint32_t>(id % UINT32_MAX) + 1 : 0;
}

void set_observer(Observer observer) { current_observer.store(observer); }

void settle() { plugin::run_monitor_now(timing::kMonitorPass); }

void release_events() {
  wants_release.store(true);
  plugin::run_monitor_now(timing::kEventRelease);
  wants_release.store(false);
}

}  // namespace ranktrace::cuda
