#include "analysis/slowness/schedule.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "analysis/model/operations.h"
#include "common/hash.h"
#include "common/timing.h"

namespace ranktrace::analysis {
namespace {

using common::mix;
using Needs = Event::Needs;
using Lane = std::vector<Event>;

constexpr size_t kMostOperations = 100'000;

// A smaller message of MPI's is sent without waiting for its receive.
constexpr int64_t kLargestEagerBytes = 64 << 10;

Interval window_of(const Waiting& waiting) {
  const size_t most = std::max<size_t>(kMostOperations / waiting.curves.size(), 1);
  Interval window = waiting.span;
  for (const WaitingCurve& curve : waiting.curves) {
    const auto& operations = curve.rank().operations;
    if (operations.empty()) return {};
    const Operation& first = operations[operations.size() - std::min(operations.size(), most)];
    window.start = std::max(window.start, static_cast<double>(first.start_time) + curve.offset());
  }
  return window;
}

// Equal for the calls of one collective, and for a send and its receive. 0 if that is not known.
uint64_t key_of_meeting(const Record& rank, const Group& group, const Operation& operation) {
  if (operation.sequence == 0 || group.has(format::kUnaligned) || group.is_inter()) return 0;
  const uint64_t place = mix(mix(0, group.id), operation.sequence);
  if (operation.channel() <= Channel::collective)
    return mix(place, static_cast<uint64_t>(operation.channel()));
  const int peer = global_peer(group, operation.tag.peer);
  if (!operation.is_message() || peer < 0 || group.has(format::kLooseMessages)) return 0;
  const auto [from, to] = operation.channel() == Channel::send ? std::pair(rank.rank(), peer)
                                                               : std::pair(peer, rank.rank());
  return mix(mix(place, uint64_t{2} + from), static_cast<uint64_t>(to));
}

// Nothing if the operation has no such simple rule.
std::optional<Needs> needs_of(const Operation& operation, bool is_root) {
  const format::Tag& tag = operation.tag;
  switch (tag.kind) {
    case OperationKind::broadcast:
    case OperationKind::scatter: return is_root ? Needs::nothing : Needs::root;
    case OperationKind::reduce:
    case OperationKind::gather: return is_root ? Needs::all : Needs::nothing;
    case OperationKind::send:
      return operation.runtime == Runtime::mpi && operation.name != "MPI_Ssend" &&
                     static_cast<double>(tag.send.count) * tag.send.element_size <=
                         kLargestEagerBytes
                 ? Needs::nothing
                 : Needs::all;
    case OperationKind::scan:
    case OperationKind::exclusive_scan:
    case OperationKind::neighbor_all_gather:
    case OperationKind::neighbor_all_to_all: return std::nullopt;
    default: return Needs::all;
  }
}

class Builder {
 public:
  explicit Builder(const Waiting& waiting) : waiting_(waiting), schedule_{window_of(waiting)} {}

  Schedule build() && {
    for (const WaitingCurve& curve : waiting_.curves) add_lane(curve);
    schedule_.meetings = meetings_.size();
    schedule_.kinds = kinds_.size();
    set_transfers();
    merge_lanes();
    return std::move(schedule_);
  }

 private:
  struct Meeting {
    uint32_t arrivals = 0;
    bool has_root = false;
    double least_wait = 1e300;
  };

  struct Timed {
    double time;
    Event event;
  };

  static uint32_t number_in(std::unordered_map<uint64_t, uint32_t>& numbers, uint64_t key) {
    return numbers.try_emplace(key, numbers.size()).first->second;
  }

  void add_events(const WaitingCurve& curve, const Operation& operation,
                  std::vector<Timed>& events) {
    const Interval wait = waiting_in(operation);
    const double arrival =
        (operation.is_on_gpu() ? wait.start : static_cast<double>(operation.start_time)) +
        curve.offset();
    if (arrival < schedule_.window.start || wait.end + curve.offset() > schedule_.window.end)
      return;
    schedule_.is_on_gpu = schedule_.is_on_gpu || operation.is_on_gpu();
    Event event{
        .operation = &operation, .lane = static_cast<uint32_t>(lanes_.size()), .is_arrival = true};
    const Group* group = curve.rank().find_group(operation.group);
    const uint64_t key = group == nullptr ? 0 : key_of_meeting(curve.rank(), *group, operation);
    event.is_root = key != 0 && !operation.is_message() && operation.tag.peer == group->own_rank;
    const auto needs = needs_of(operation, event.is_root);
    if (key != 0 && needs) {
      event.meeting = number_in(meeting_numbers_, key);
      meetings_.resize(meeting_numbers_.size());
      ++meetings_[event.meeting].arrivals;
      meetings_[event.meeting].has_root |= event.is_root;
    }
    events.push_back({arrival, event});
    event.is_arrival = false;
    event.needs = needs.value_or(Needs::nothing);
    events.push_back({wait.end + curve.offset(), event});
  }

  // A wait belongs to the next operation that the rank leaves, since operations may overlap.
  void add_lane(const WaitingCurve& summary) {
    const Record& rank = summary.rank();
    WaitingCurve curve = WaitingCurve::of_ring(rank, schedule_.window.start - summary.offset());
    curve.shift(summary.offset());
    std::vector<Timed> events;
    const int thread = busiest_thread(rank);
    for (const Operation& operation : rank.operations) {
      if (is_on_timeline(operation, thread)) add_events(curve, operation, events);
    }
    std::ranges::stable_sort(events, {}, &Timed::time);
    schedule_.starts.push_back(events.empty() ? schedule_.window.start : events.front().time);
    Lane& lane = lanes_.emplace_back();
    const Operation* latest = nullptr;
    double waited = 0;
    for (size_t index = 0; index < events.size(); ++index) {
      Event event = events[index].event;
      const Timed& last = events[index == 0 ? 0 : index - 1];
      const Interval gap{last.time, events[index].time};
      const double wait = curve.waited_in(gap);
      waited += wait;
      event.work = std::max(gap.length() - wait, 0.0);
      if (!event.is_arrival) event.transfer = std::exchange(waited, 0);
      if (event.is_arrival && (latest == nullptr || latest->number < event.operation->number))
        add_pauses(event, std::exchange(latest, event.operation));
      event.kind =
          number_in(kinds_, mix(key_of_place(last.event), key_of_place(event) + event.lane));
      lane.push_back(event);
    }
  }

  static uint64_t key_of_place(const Event& event) {
    const format::Tag& tag = event.operation->tag;
    return mix(mix(mix(event.is_arrival ? 1 : 0, event.operation->site.get()),
                   static_cast<uint64_t>(tag.kind)),
               static_cast<uint64_t>(tag.peer));
  }

  static void add_pauses(Event& event, const Operation* previous) {
    if (previous == nullptr) return;
    const Operation& own = *event.operation;
    event.loading = std::min(1024.0 * (own.loading - previous->loading), event.work);
    event.collecting = std::min(1024.0 * (own.collecting - previous->collecting), event.work);
    // A collection may strike within the loader.
    event.loading = std::min(event.loading, event.work - event.collecting);
  }

  // The member that waited least came last, and its wait is the transfer itself. A wait for a rank
  // that the records do not show stays as it was.
  void set_transfers() {
    for (Lane& lane : lanes_) {
      for (Event& event : lane) {
        if (event.meeting == Event::kAlone) continue;
        Meeting& meeting = meetings_[event.meeting];
        if (meeting.arrivals < 2 || (event.needs == Needs::root && !meeting.has_root)) {
          event.meeting = Event::kAlone;
        } else if (!event.is_arrival) {
          meeting.least_wait = std::min(meeting.least_wait, event.transfer);
        }
      }
    }
    const double blur = schedule_.is_on_gpu ? timing::kMonitorInterval : 0;
    for (Lane& lane : lanes_) {
      for (Event& event : lane) {
        if (event.meeting == Event::kAlone) {
          event.needs = Needs::nothing;
        } else {
          event.transfer = std::min(event.transfer, meetings_[event.meeting].least_wait + blur);
        }
      }
    }
  }

  // A rule above may claim a need that the real call did not have. If that closes a cycle, it is
  // dropped.
  void merge_lanes() {
    std::vector<size_t> next(lanes_.size());
    std::vector<std::vector<uint32_t>> held(meetings_.size());
    std::vector<uint32_t> ready(lanes_.size());
    std::iota(ready.begin(), ready.end(), 0);
    const auto advance = [&](uint32_t lane) {
      for (size_t& index = next[lane]; index < lanes_[lane].size(); ++index) {
        const Event& event = lanes_[lane][index];
        if (event.meeting != Event::kAlone) {
          Meeting& meeting = meetings_[event.meeting];
          if ((event.needs == Needs::all && meeting.arrivals != 0) ||
              (event.needs == Needs::root && meeting.has_root))
            return held[event.meeting].push_back(lane);
          if (event.is_arrival && event.is_root) meeting.has_root = false;
          if (event.is_arrival && (--meeting.arrivals == 0 || event.is_root))
            std::ranges::copy(std::exchange(held[event.meeting], {}), std::back_inserter(ready));
        }
        schedule_.events.push_back(event);
      }
    };
    for (uint32_t first_open = 0; first_open < lanes_.size();) {
      while (!ready.empty()) {
        const uint32_t lane = ready.back();
        ready.pop_back();
        advance(lane);
      }
      if (next[first_open] == lanes_[first_open].size()) {
        ++first_open;
      } else {
        lanes_[first_open][next[first_open]].needs = Needs::nothing;
        ready.push_back(first_open);
      }
    }
  }

  const Waiting& waiting_;
  Schedule schedule_;
  std::vector<Lane> lanes_;
  std::vector<Meeting>
      meetings_;  // While the lanes are merged, with the arrivals that are still to come.
  std::unordered_map<uint64_t, uint32_t> meeting_numbers_;
  std::unordered_map<uint64_t, uint32_t> kinds_;
};

}  // namespace

Schedule::Play Schedule::play(std::span<const double> work,
                              std::span<const double> transfers) const {
  std::vector<double> clocks = starts;
  std::vector<double> last_arrivals(meetings, window.start);
  std::vector<double> root_arrivals(meetings, window.start);
  Play result{0, std::vector<double>(events.size())};
  for (size_t index = 0; index < events.size(); ++index) {
    const Event& event = events[index];
    double& clock = clocks[event.lane];
    clock += work[index];
    if (event.is_arrival && event.meeting != Event::kAlone) {
      last_arrivals[event.meeting] = std::max(last_arrivals[event.meeting], clock);
      if (event.is_root) root_arrivals[event.meeting] = clock;
    }
    if (event.needs != Needs::nothing)
      clock = std::max(clock,
                       (event.needs == Needs::all ? last_arrivals : root_arrivals)[event.meeting]);
    result.times[index] = clock += transfers[index];
    result.length = std::max(result.length, clock - window.start);
  }
  return result;
}

Schedule schedule_of(const Waiting& waiting) { return Builder(waiting).build(); }

}  // namespace ranktrace::analysis
