#include "report/text/places.h"

#include <fmt/format.h>

#include "analysis/knowledge/evidence.h"
#include "report/text/trace_text.h"
#include "report/verdict/hang_report.h"
#include "report/words/words.h"

namespace ranktrace::report {

std::string describe_idle(const analysis::Actor& thread) {
  const analysis::Fate fate = analysis::fate_of(*thread.rank);
  if (fate != analysis::Fate::running) return std::string(name_of(fate));
  std::string text = thread.is_stopped                               ? "stopped"
                     : thread.state == analysis::ActorState::ended   ? "leaving"
                     : thread.state == analysis::ActorState::unknown ? "at an unknown place"
                                                                     : "outside any operation";
  if (thread.last_operation == nullptr) return text + ", before the first";
  return text + ", after " + name_operation(*thread.rank, *thread.last_operation);
}

// Ranks mostly share their stacks, and each is resolved once.
const Text& Places::render_stack(const Record& rank, const analysis::Stack* stack) {
  const auto [entry, is_new] = known_.try_emplace({stack, rank.start_folder, rank.torch_folder});
  if (is_new) {
    Lines lines("");
    add_trace(lines, trace_of(rank, stack, symbolizer_), full_);
    entry->second = lines.text();
  }
  return entry->second;
}

Text Places::render_thread(const Record& rank, const analysis::Snapshot& snapshot) {
  if (!snapshot.machine_state) return render_stack(rank, snapshot.stack.get());
  Lines lines("");
  add_trace(lines, trace_of(rank, snapshot, symbolizer_), full_);
  return lines.text();
}

// Empty if the snapshot shows nothing.
Text Places::render_snapshot(const Record& rank, const analysis::Snapshot& snapshot) {
  Text text = render_thread(rank, snapshot);
  if (const analysis::Snapshot* worker = awaited_worker(rank, snapshot))
    text += Text(" in a DataLoader worker:\n") + render_thread(rank, *worker);
  return text;
}

Place Places::of(const Record& rank) {
  const auto is_current = [&](const analysis::Snapshot& snapshot) {
    return snapshot.time != 0 && (snapshot.position == rank.operation_count ||
                                  (rank.seal == 0 && snapshot.time >= asked_));
  };
  const analysis::Snapshot& main = rank.snapshots[format::kOfMainThread];
  const analysis::Snapshot& operating = rank.snapshots[format::kOfOperatingThread];
  const analysis::Operation* open = analysis::open_operation(rank);
  const analysis::Operation* last =
      open != nullptr ? &analysis::place_of_wait(rank, *open) : analysis::last_operation(rank);
  // Inside MPI, the frames differ from one instant to the next and say nothing.
  const bool is_inside_mpi = open != nullptr && open->runtime == record::Runtime::mpi &&
                             last->state == record::State::started;
  Place place{.stack = is_current(main) && !is_inside_mpi ? render_snapshot(rank, main) : Text()};
  if (!place.stack.empty() && is_current(operating) && operating.stack)
    place.stack +=
        Text(" on the thread of its last operation:\n") + render_snapshot(rank, operating);
  if (open != nullptr) {
    place.heading = "in " + name_operation(rank, *open);
  } else if (place.stack.empty()) {
    const bool is_stopped = rank.stopped_time != 0;
    place.heading = fmt::format(
        "{}, gave no stack{}", is_stopped ? "stopped" : name_of(analysis::fate_of(rank)),
        last == nullptr ? "" : "; last seen in " + name_operation(rank, *last));
  }
  if (place.stack.empty() && last != nullptr) place.stack = render_stack(rank, last->site.get());
  return place;
}

}  // namespace ranktrace::report
