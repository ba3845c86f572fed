#include "analysis/slowness/what_if.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <utility>

#include "common/timing.h"

namespace ranktrace::analysis {
namespace {

using Times = std::vector<double>;

// Of 20 steps, most must have been held up.
constexpr size_t kFewestDelays = 16;
constexpr size_t kFewestDepartures = 20;

double sum_of(const Times& times) { return std::accumulate(times.begin(), times.end(), 0.0); }

class Experiments {
 public:
  Experiments(const Waiting& waiting, const Schedule& schedule)
      : waiting_(waiting), schedule_(schedule) {
    for (const Event& event : schedule.events) {
      work_.push_back(event.work);
      transfers_.push_back(event.transfer);
    }
    first_ = latest_ = schedule.play(work_, transfers_);
    // The slowest of many blurred times is slower than any really was.
    if (schedule.is_on_gpu) latest_.length = std::min(latest_.length, schedule.window.length());
  }

  Loss even_out_pauses(Cause cause, double Event::*part, std::shared_ptr<const Stack> Pace::*site) {
    Times by_lane(waiting_.curves.size());
    Times arrivals(by_lane.size());
    for (size_t index = 0; index < work_.size(); ++index) {
      const Event& event = schedule_.events[index];
      work_[index] = std::max(work_[index] - event.*part, 0.0);
      by_lane[event.lane] += event.*part;
      arrivals[event.lane] += event.is_arrival ? 1 : 0;
    }
    const double paused = sum_of(by_lane);
    if (paused == 0) return {cause};
    for (size_t index = 0; index < work_.size(); ++index) {
      const Event& event = schedule_.events[index];
      if (event.is_arrival)
        work_[index] += paused / static_cast<double>(by_lane.size()) / arrivals[event.lane];
    }
    const auto most = std::ranges::max_element(by_lane);
    const Record& witness = rank_of(most - by_lane.begin());
    Loss loss{cause, gain(), {}, &witness, nullptr, (witness.pace.*site).get()};
    for (size_t lane = 0; lane < by_lane.size(); ++lane) {
      if (by_lane[lane] * 4 >= *most) loss.ranks.push_back(rank_of(lane).rank());
    }
    if (loss.ranks.size() * 2 > by_lane.size()) loss.ranks.clear();
    return loss;
  }

  Loss even_out_transfers() {
    // A wait for a rank without a record looks like a transfer.
    if (std::ssize(waiting_.curves) < rank_of(0).identity.world_size) return {Cause::transfer};
    using Like = std::tuple<std::string_view, int64_t, int64_t, uint32_t>;
    std::map<Like, std::vector<size_t>> alike;
    for (size_t index = 0; index < transfers_.size(); ++index) {
      const Event& event = schedule_.events[index];
      const format::Tag& tag = event.operation->tag;
      if (event.is_arrival || event.meeting == Event::kAlone ||
          (tag.flags & format::kUneven) != 0 || tag.channel() == Channel::setup)
        continue;
      const Group* group = rank_of(event.lane).find_group(event.operation->group);
      alike[{event.operation->name, std::max(tag.send.count, tag.receive.count), group->size,
             tag.receive.element_size}]
          .push_back(index);
    }
    const double blur = schedule_.is_on_gpu ? 2 * timing::kMonitorInterval : 0;
    Times excess(transfers_.size());
    for (auto& [like, indices] : alike) {
      const auto middle = indices.begin() + (std::ssize(indices) - 1) / 2;
      std::ranges::nth_element(indices, middle, {},
                               [&](size_t index) { return transfers_[index]; });
      const double usual = transfers_[*middle];
      for (const size_t index : indices) {
        if (transfers_[index] > 2 * usual + blur)
          excess[index] = std::exchange(transfers_[index], usual) - usual;
      }
    }
    return placed({Cause::transfer, gain()}, excess);
  }

  Loss even_out_steps() {
    Times totals(schedule_.kinds);
    Times counts(schedule_.kinds);
    for (size_t index = 0; index < work_.size(); ++index) {
      totals[schedule_.events[index].kind] += work_[index];
      ++counts[schedule_.events[index].kind];
    }
    Times excess(work_.size());
    for (size_t index = 0; index < work_.size(); ++index) {
      const uint32_t kind = schedule_.events[index].kind;
      const double mean = totals[kind] / counts[kind];
      excess[index] = std::max(std::exchange(work_[index], mean) - mean, 0.0);
    }
    return placed({Cause::uneven_work, gain()}, excess);
  }

  double even_out_ranks() {
    Times by_lane(waiting_.curves.size());
    for (size_t index = 0; index < work_.size(); ++index)
      by_lane[schedule_.events[index].lane] += work_[index];
    const double mean = sum_of(by_lane) / static_cast<double>(by_lane.size());
    for (size_t index = 0; index < work_.size(); ++index)
      work_[index] *= mean / std::max(by_lane[schedule_.events[index].lane], 1.0);
    return gain();
  }

  // Goes by how the first rank falls behind the latest play. A few long delays do not count.
  [[nodiscard]] bool has_many_notable_delays(double loss) const {
    Times delays;
    size_t departures = 0;
    double behind = 0;
    for (size_t index = 0; index < work_.size(); ++index) {
      if (schedule_.events[index].lane != 0 || schedule_.events[index].is_arrival) continue;
      ++departures;
      const double now = first_.times[index] - latest_.times[index];
      if (now - behind >= timing::kNotablePause) delays.push_back(now - behind);
      behind = std::max(behind, now);
    }
    if (delays.size() < kFewestDelays || departures < kFewestDepartures) return false;
    std::ranges::sort(delays, std::greater());
    return std::accumulate(delays.begin() + 3, delays.end(), 0.0) * 2 >= loss;
  }

 private:
  [[nodiscard]] const Record& rank_of(size_t lane) const { return waiting_.curves[lane].rank(); }

  double gain() {
    const double before = latest_.length;
    latest_ = schedule_.play(work_, transfers_);
    latest_.length = std::min(latest_.length, before);
    return before - latest_.length;
  }

  // At the kind of event that has the most excess.
  [[nodiscard]] Loss placed(Loss loss, const Times& excess) const {
    Times by_kind(schedule_.kinds);
    double most = 0;
    for (size_t index = 0; index < excess.size(); ++index) {
      const Event& event = schedule_.events[index];
      if ((by_kind[event.kind] += excess[index]) <= most) continue;
      most = by_kind[event.kind];
      loss.witness = &rank_of(event.lane);
      loss.call = event.operation;
    }
    return loss;
  }

  const Waiting& waiting_;
  const Schedule& schedule_;
  Times work_;
  Times transfers_;
  Schedule::Play first_;
  Schedule::Play latest_;
};

// Whether ranks that were ready to work had to wait for a core for half of that time or more.
// MPI spins while it waits, and then wants a core too. That holds up a transfer, but no work.
bool is_for_want_of_cores(const Waiting& waiting, Cause cause, double share_of_time) {
  double starved = 0;
  for (const WaitingCurve& curve : waiting.curves) {
    const Record& rank = curve.rank();
    const bool spins = cause != Cause::transfer && !rank.operations.empty() &&
                       rank.operations.back().runtime == Runtime::mpi;
    starved += std::max(rank.pace.starved_share -
                            (spins ? curve.waited_in(waiting.span) / waiting.span.length() : 0),
                        0.0);
  }
  return starved / static_cast<double>(waiting.curves.size()) * 2 >= share_of_time;
}

}  // namespace

WhatIf ask_what_if(const Waiting& waiting) {
  const Schedule schedule = schedule_of(waiting);
  if (schedule.events.empty() || schedule.window.length() <= 0) return {};
  Experiments experiments(waiting, schedule);
  WhatIf answer{
      schedule.window,
      {experiments.even_out_pauses(Cause::garbage_collection, &Event::collecting,
                                   &Pace::collection_site),
       experiments.even_out_pauses(Cause::data_loader, &Event::loading, &Pace::loader_site),
       experiments.even_out_transfers(), experiments.even_out_steps()}};
  if (experiments.has_many_notable_delays(answer.moving_time()))
    answer.lasting = answer.moving_time();
  answer.has_messages = std::ranges::any_of(
      schedule.events, [](const Event& event) { return event.operation->is_message(); });
  answer.is_blurred = schedule.is_on_gpu;
  answer.steady = experiments.even_out_ranks();

  Loss starved{Cause::busy_cores};
  const double share = (answer.moving[2].time + answer.moving[3].time) / schedule.window.length();
  for (Loss& loss : std::span(answer.moving).last(2)) {
    if (is_for_want_of_cores(waiting, loss.cause, share))
      starved.time += std::exchange(loss.time, 0);
  }
  answer.moving.push_back(starved);
  return answer;
}

}  // namespace ranktrace::analysis
