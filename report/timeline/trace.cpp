#include "report/timeline/trace.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "analysis/knowledge/evidence.h"
#include "report/text/printable.h"
#include "report/timeline/clocks.h"
#include "report/timeline/lanes.h"
#include "report/verdict/rank_report.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using record::State;

constexpr size_t kMaxSlices = 500'000;
constexpr size_t kMaxText = 4000;

// Printable text has no control character and is valid UTF-8, so little is left to escape.
std::string json_text(std::string_view text) {
  return '"' + with_backslashes(printable(text, kMaxText), "\"\\") + '"';
}

// A JSON library would round these through a double.
std::string microseconds(int64_t nanoseconds) {
  nanoseconds = std::max<int64_t>(nanoseconds, 0);
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

class Arguments {
 public:
  // An empty text is left out.
  Arguments& text(std::string_view key, std::string_view value) {
    return value.empty() ? *this : add(key, json_text(value));
  }

  Arguments& number(std::string_view key, std::optional<int64_t> value) {
    return value ? add(key, std::to_string(*value)) : *this;
  }

  [[nodiscard]] const std::string& json() const { return json_; }

 private:
  Arguments& add(std::string_view key, std::string_view value) {
    json_.append(json_.empty() ? "\"" : ",\"").append(key).append("\":").append(value);
    return *this;
  }

  std::string json_;
};

std::optional<int64_t> known(bool is_known, int64_t value) {
  return is_known ? std::optional(value) : std::nullopt;
}

std::string name_slice(const Operation& operation) {
  const std::string name = name_call(operation);
  if (operation.state < State::completed) return name + " (unfinished)";
  return operation.state == State::failed ? name + " (failed)" : name;
}

// A process of the trace, with its threads numbered on from the process's own number.
struct Tracks {
  int64_t process = 0;
  int64_t offset = 0;  // From a time of the record to one of the trace.
};

class Timeline {
 public:
  Timeline(const analysis::Job& job, const analysis::Finding& finding,
           analysis::Symbolizer& symbolizer)
      : job_(job),
        finding_(finding),
        anchor_(finding.witness != nullptr ? *finding.witness : job.ranks.front()),
        symbolizer_(symbolizer),
        sites_(symbolizer),
        clocks_(align_clocks(job, anchor_)),
        history_(std::max<size_t>(kMaxSlices / job.ranks.size(), 1)) {
    for (const Record& rank : job.ranks) {
      const auto reach = [&](int64_t time) {
        origin_ = std::min(origin_, shifted(time, clock_of(rank).offset));
      };
      reach(end_of_record(rank));
      for (const Operation& operation : shown_of(rank)) reach(operation.start_time);
      for (const auto& error : rank.errors) reach(error->time);
    }
  }

  std::string take() { return std::exchange(text_, {}); }

  void add_verdict(const Verdict& verdict) {
    const Tracks tracks = add_process("ranktrace", anchor_, 1);
    name_thread(tracks, 0, "verdict");
    add_instant(tracks, 0, finding_.time != 0 ? finding_.time : end_of_record(anchor_),
                verdict.summary, "verdict",
                Arguments()
                    .text("kind", name_of(verdict.kind))
                    .text("culprits", verdict.culprits.empty() ? "" : name_ranks(verdict.culprits))
                    .text("message", verdict.message)
                    .number("step", verdict.step)
                    .text("notes", fmt::to_string(fmt::join(verdict.notes, "; "))));
    const int64_t start = distance(clock_of(anchor_).offset, origin_);
    add_instant(tracks, 0, start, "about this trace", "note",
                Arguments().text("clocks", describe_clocks()).text("history", describe_history()));
  }

  void add_rank(const Record& rank) {
    const std::vector<Slice> slices = lay_out(shown_of(rank), end_of_record(rank));
    size_t lanes = 0;
    for (const Slice& slice : slices) lanes = std::max(lanes, slice.lane + 1);
    const Tracks tracks = add_process(name_process(rank), rank, lanes + 1);
    name_thread(tracks, 0, "events");
    for (size_t lane = 0; lane < lanes; ++lane)
      name_thread(tracks, lane + 1, lane == 0 ? "operations" : "overlapping operations");
    for (const Slice& slice : slices) add_slice(tracks, rank, slice);
    for (const auto& error : rank.errors) add_error(tracks, rank, *error);
    const analysis::Fate fate = analysis::fate_of(rank);
    add_instant(tracks, 0, end_of_record(rank),
                fate == analysis::Fate::running ? "the record ends" : name_of(fate), "end",
                Arguments()
                    .number("rank", rank.rank())
                    .number("pid", known(rank.identity.pid > 0, rank.identity.pid))
                    .text("clock", clock_of(rank).basis));
  }

 private:
  [[nodiscard]] const NodeClock& clock_of(const Record& rank) const {
    return clocks_.at(rank.identity.node);
  }

  [[nodiscard]] std::span<const Operation> shown_of(const Record& rank) const {
    return std::span(rank.operations).last(std::min(rank.operations.size(), history_));
  }

  [[nodiscard]] std::string describe_clocks() const {
    if (anchor_.is_imported())
      return "wall clocks, which agree only as well as the hosts keep them";
    if (clocks_.size() == 1) return "one node, so all times are of one clock";
    return "each node has a clock of its own, shifted so that common collectives end together; "
           "small differences between nodes mean nothing";
  }

  [[nodiscard]] std::string describe_history() const {
    const bool is_cut = std::any_of(job_.ranks.begin(), job_.ranks.end(), [&](const Record& rank) {
      return rank.operations.size() > history_;
    });
    if (is_cut) {
      return fmt::format("each rank's last {} operations, since a trace holds {} at most", history_,
                         kMaxSlices);
    }
    const bool is_shortened = std::any_of(job_.ranks.begin(), job_.ranks.end(),
                                          [](const Record& rank) { return rank.is_shortened; });
    return is_shortened ? "each rank's last operations; report --history N reads more"
                        : "all operations that the records hold";
  }

  [[nodiscard]] std::string name_process(const Record& rank) const {
    std::string name = name_rank(rank.rank());
    if (!rank.host.empty()) name += " on " + rank.host;
    if (finding_.blames(rank.rank())) name += " (culprit)";
    return clock_of(rank).basis == kNotAligned ? name + " (clock not aligned)" : name;
  }

  void add_event(const Tracks& tracks, size_t thread, std::string_view name, std::string_view rest,
                 const Arguments& arguments) {
    fmt::format_to(std::back_inserter(text_),
                   R"({}{{"name":{},"pid":{},"tid":{},{},"args":{{{}}}}})",
                   std::exchange(separator_, ",\n"), json_text(name), tracks.process,
                   tracks.process + thread, rest, arguments.json());
  }

  // Real pids repeat from host to host, so the trace has numbers of its own.
  Tracks add_process(const std::string& name, const Record& clock, size_t threads) {
    const Tracks tracks{next_number_, distance(origin_, clock_of(clock).offset)};
    next_number_ += static_cast<int64_t>(threads);
    add_event(tracks, 0, "process_name", R"("ph":"M")", Arguments().text("name", name));
    add_event(tracks, 0, "process_sort_index", R"("ph":"M")",
              Arguments().number("sort_index", tracks.process));
    return tracks;
  }

  void name_thread(const Tracks& tracks, size_t thread, std::string_view name) {
    add_event(tracks, thread, "thread_name", R"("ph":"M")", Arguments().text("name", name));
  }

  void add_instant(const Tracks& tracks, size_t thread, int64_t time, std::string_view name,
                   std::string_view category, const Arguments& arguments) {
    add_event(tracks, thread, name,
              fmt::format(R"("ph":"i","s":"t","cat":"{}","ts":{})", category,
                          microseconds(shifted(time, tracks.offset))),
              arguments);
  }

  void add_slice(const Tracks& tracks, const Record& rank, const Slice& slice) {
    const Operation& operation = *slice.operation;
    const int peer = analysis::global_peer(rank, operation);
    const auto& site = sites_.of(rank, operation);
    add_event(tracks, slice.lane + 1, name_slice(operation),
              fmt::format(R"("ph":"X","cat":"{}","ts":{},"dur":{})", name_of(operation.runtime),
                          microseconds(shifted(slice.start, tracks.offset)),
                          microseconds(distance(slice.start, slice.end))),
              Arguments()
                  .number("number", operation.number)
                  .number("parent", known(operation.parent != 0, operation.parent))
                  .text("group", name_group(rank, operation.group))
                  .number("sequence", known(operation.sequence != 0, operation.sequence))
                  .number("step", rank.step_of(operation.number))
                  .text("state", name_of(operation.state))
                  .text("send", describe_buffer(operation.tag.send))
                  .text("receive", describe_buffer(operation.tag.receive))
                  .number("peer", known(peer >= 0, peer))
                  .text("site", name_location(site)));
  }

  void add_error(const Tracks& tracks, const Record& rank, const analysis::Error& error) {
    // Without its stacks, an error is named at no cost.
    analysis::Error bare = error;
    bare.stack = bare.thrown_at = nullptr;
    bare.machine_state = nullptr;
    bare.cause = nullptr;
    const Explanation told = explain(rank, bare, symbolizer_).front();
    add_instant(tracks, 0, error.time, told.name, "error",
                Arguments()
                    .text("kind", name_of(error.kind))
                    .text("message", told.message)
                    .number("fatal", error.has(format::kFatal) ? 1 : 0));
  }

  const analysis::Job& job_;
  const analysis::Finding& finding_;
  const Record& anchor_;
  analysis::Symbolizer& symbolizer_;
  Sites sites_;
  std::map<uint64_t, NodeClock> clocks_;
  size_t history_;
  int64_t origin_ = INT64_MAX;
  int64_t next_number_ = 1;
  std::string_view separator_;
  std::string text_;
};

}  // namespace

void write_timeline(const analysis::Job& job, const analysis::Finding& finding,
                    const Verdict& verdict, analysis::Symbolizer& symbolizer,
                    const std::function<void(std::string_view)>& write) {
  if (job.ranks.empty()) throw std::runtime_error("no record can be read");
  Timeline timeline(job, finding, symbolizer);
  write("{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n");
  timeline.add_verdict(verdict);
  for (const Record& rank : job.ranks) {
    timeline.add_rank(rank);
    write(timeline.take());
  }
  write("\n]}\n");
}

}  // namespace ranktrace::report
