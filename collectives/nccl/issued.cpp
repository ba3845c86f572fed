#include "collectives/nccl/issued.h"

#include <cstdlib>
#include <utility>

#include "collectives/nccl/graph_marks.h"
#include "collectives/nccl/graphs.h"
#include "collectives/nccl/pace.h"
#include "collectives/nccl/starts.h"
#include "collectives/values/checks.h"
#include "cuda/driver.h"
#include "cuda/modes.h"

namespace ranktrace::collectives::nccl {
namespace {

using record::State;

struct Entry {
  Issued issued;
  bool is_in_open_group;
  bool has_start_marker = false;
};

// So many operations share one event.
using Batch = std::array<uint64_t, 256>;

// A group may hold thousands. The memory goes when the list is empty, so a thread leaves none.
struct List {
  Entry* entries = nullptr;
  size_t size = 0;
  size_t capacity = 0;

  [[nodiscard]] std::span<Entry> span() const { return {entries, size}; }
};

thread_local List list;
thread_local int group_depth = 0;

void keep(const Entry& entry) {
  if (list.size == list.capacity) {
    const size_t capacity = std::max<size_t>(16, 2 * list.capacity);
    void* grown = std::realloc(list.entries, capacity * sizeof(Entry));
    if (grown == nullptr) return entry.issued.future.advance(State::untracked);
    list = {static_cast<Entry*>(grown), list.size, capacity};
  }
  list.entries[list.size++] = entry;
}

// Removes the entries for which `take` returns true.
template <typename Take>
void take_each(Take take) {
  if (list.size == 0) return;
  list.size = std::remove_if(list.entries, list.entries + list.size, take) - list.entries;
  if (list.size == 0) std::free(std::exchange(list, {}).entries);
}

void follow_to_end(const cuda::Track& track, std::span<const uint64_t> numbers) {
  if (track.is_captured()) {
    hold_in_graph(track.graph(), numbers);
    add_marks(track, numbers, Mark::ended);
  }
  track.follow(numbers, note_end);
}

void follow_to_start(const cuda::Track& track, std::span<const uint64_t> numbers) {
  if (track.is_captured()) add_marks(track, numbers, Mark::started);
  track.follow(numbers, note_start);
}

void check_input(const Issued& issued, const cuda::Track& track) {
  if (issued.contents.input.bytes != 0)
    values::check_input(issued.future, 0, issued.contents.input, &track);
}

void check_result(const Issued& issued, const cuda::Track& track) {
  if (issued.contents.result.bytes != 0)
    values::check_result(issued.future, 0, issued.contents.result, &track);
}

// A default stream's handle means the communicator's GPU to NCCL, and the thread's to us.
bool can_follow(const Issued& issued) {
  return reinterpret_cast<uintptr_t>(issued.stream) > cuda::kPerThreadStream ||
         issued.context == cuda::current_context();
}

// Another thread may have aborted the communicator, and the stream may have gone since.
bool is_still_posted(const Issued& issued) {
  const auto* operation = plugin::current_session()->writer.find_operation(issued.future.number());
  return operation != nullptr && operation->state == State::posted;
}

// One event serves all the chosen operations on a stream. Their results are there to be checked
// only if the job has put nothing else on the stream since.
template <typename Choose>
void follow_each(Choose choose, bool has_results = true) {
  while (true) {
    const auto first = std::find_if(list.span().begin(), list.span().end(), choose);
    if (first == list.span().end()) return;
    Stream stream = first->issued.stream;
    Batch numbers;
    size_t count = 0;
    std::optional<cuda::Track> track;
    take_each([&](const Entry& entry) {
      if (count == numbers.size() || entry.issued.stream != stream || !choose(entry)) return false;
      if (is_still_posted(entry.issued) && can_follow(entry.issued)) {
        numbers[count++] = entry.issued.future.number();
        if (!track) track.emplace(stream);
        if (has_results) check_result(entry.issued, *track);
      } else {
        entry.issued.future.advance(State::untracked);
      }
      return true;
    });
    if (track) follow_to_end(*track, std::span(numbers).first(count));
  }
}

bool needs_start_marker(const Entry& entry) {
  return entry.is_in_open_group && !entry.has_start_marker;
}

// For the first entry, and for those after it that are on the same stream.
void mark_starts_on_one_stream(std::span<Entry> entries) {
  Stream stream = entries.front().issued.stream;
  Batch numbers;
  size_t count = 0;
  std::optional<cuda::Track> track;
  for (Entry& entry : entries) {
    if (count == numbers.size()) break;
    if (entry.issued.stream != stream || !needs_start_marker(entry)) continue;
    entry.has_start_marker = true;
    if (is_still_posted(entry.issued) && can_follow(entry.issued)) {
      numbers[count++] = entry.issued.future.number();
      if (!track) track.emplace(stream);
      check_input(entry.issued, *track);
    }
  }
  if (track) follow_to_start(*track, std::span(numbers).first(count));
}

template <typename Choose>
void end_each(State state, bool withdraws, Choose choose) {
  take_each([&](const Entry& entry) {
    if (!choose(entry)) return false;
    if (withdraws) withdraw(entry.issued.future, entry.issued.group);
    entry.issued.future.advance(state);
    forget_start(entry.issued.future.number());
    return true;
  });
}

}  // namespace

void note_end(uint64_t number, State state) {
  Future(number).advance(state);
  if (state == State::completed) note_end_on_gpu(number);
}

void enter_group() { ++group_depth; }

bool is_in_group() { return group_depth > 0; }

bool leave_group() { return group_depth > 0 && --group_depth == 0; }

std::optional<cuda::Track> before_issue(const Issued& issued) {
  const uint64_t number = issued.future.number();
  if (number == 0 || is_in_group() || !can_follow(issued)) return std::nullopt;
  const cuda::Track track(issued.stream, issued.may_be_captured);
  check_input(issued, track);
  follow_to_start(track, {&number, 1});
  return track;
}

void after_issue(const Issued& issued, const std::optional<cuda::Track>& track, int result) {
  const uint64_t number = issued.future.number();
  if (number == 0) return;
  if (!is_accepted(result)) {
    if (common::is_nccl_refusal(result)) withdraw(issued.future, issued.group);
    issued.future.finish(false);
    forget_start(number);
  } else if (result == kSuccess && !is_in_group()) {
    if (!track) return issued.future.advance(State::untracked);
    check_result(issued, *track);
    follow_to_end(*track, {&number, 1});
  } else {
    issued.future.advance(State::posted);
    keep({issued, is_in_group()});
  }
}

void before_group_end() {
  if (group_depth != 1 || !cuda::modes().events) return;
  for (size_t index = 0; index < list.size; ++index) {
    if (needs_start_marker(list.entries[index]))
      mark_starts_on_one_stream(list.span().subspan(index));
  }
}

void end_issued_in_group(int result, bool is_simulated) {
  const auto is_grouped = [](const Entry& entry) { return entry.is_in_open_group; };
  if (!is_accepted(result)) {
    end_each(State::failed, common::is_nccl_refusal(result), is_grouped);
  } else if (is_simulated) {
    end_each(State::untracked, true, is_grouped);
  } else if (result == kSuccess) {
    follow_each(is_grouped);
  } else {
    for (Entry& entry : list.span()) entry.is_in_open_group = false;
  }
}

void end_issued_on(Comm comm, int state) {
  const auto is_launched = [&](const Entry& entry) {
    return entry.issued.comm == comm && !entry.is_in_open_group;
  };
  if (state == kSuccess) follow_each(is_launched);
  if (!is_accepted(state)) end_each(State::failed, false, is_launched);
}

void overtake_issued_on(Comm comm, std::optional<Stream> live_stream) {
  // Those of an open group come last, and may be many.
  if (list.size == 0 || list.entries[0].is_in_open_group) return;
  const auto is_launched = [&](const Entry& entry) {
    return entry.issued.comm == comm && !entry.is_in_open_group;
  };
  follow_each(
      [&](const Entry& entry) { return is_launched(entry) && entry.issued.stream == live_stream; },
      false);
  end_each(State::untracked, false, is_launched);
}

}  // namespace ranktrace::collectives::nccl
