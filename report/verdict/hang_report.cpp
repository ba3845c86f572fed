#include "report/verdict/hang_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/knowledge/evidence.h"
#include "analysis/symbols/names.h"
#include "common/timing.h"
#include "report/verdict/gpu_report.h"
#include "report/verdict/rank_report.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

void take_location(RankReport& report, const Trace& trace) {
  const Frame* frame = innermost_user_frame(trace);
  if (frame == nullptr) return;
  report.location = *frame;
  report.location_is_cause = true;
}

void add_snapshot(const Finding& finding, RankReport& report, Symbolizer& symbolizer) {
  const Record& rank = *report.rank;
  if (finding.snapshot != nullptr) {
    report.stack = trace_of(rank, *finding.snapshot, symbolizer);
    take_location(report, report.stack);
    if (const analysis::Snapshot* worker = awaited_worker(rank, *finding.snapshot)) {
      report.worker_pid = worker->thread;
      report.worker_stack = trace_of(rank, *worker, symbolizer);
      take_location(report, report.worker_stack);
    }
  }
  if (report.location) return;
  if (finding.operation != nullptr) report.location = site_of(rank, *finding.operation, symbolizer);
  if (report.stack.empty() && !rank.is_imported()) {
    report.notes.emplace_back(
        rank.stopped_time != 0
            ? "a stopped process cannot give its stack; kill -CONT resumes it"
            : "its stack could not be taken, so only its last operation is known");
  }
}

// The share of a rank's samples that each of the user's lines has.
std::map<std::string, std::pair<double, Trace>> profile_of(const Record& rank,
                                                           Symbolizer& symbolizer) {
  std::map<std::string, std::pair<double, Trace>> lines;
  for (const auto& sample : rank.samples) {
    Trace trace = trace_of(rank, sample.get(), symbolizer);
    const Frame* frame = innermost_user_frame(trace);
    if (frame == nullptr) continue;
    auto& [share, example] = lines[name_location(*frame)];
    share += 1.0 / static_cast<double>(rank.samples.size());
    example = std::move(trace);
  }
  return lines;
}

void add_extra_time(const Record& peer, RankReport& report, Symbolizer& symbolizer) {
  constexpr size_t kEnoughSamples = 16;
  if (std::min(report.rank->samples.size(), peer.samples.size()) < kEnoughSamples) return;
  auto usual = profile_of(peer, symbolizer);
  double most = 0.1;
  std::string note;
  for (auto& [line, entry] : profile_of(*report.rank, symbolizer)) {
    const double peers_share = usual[line].first;
    if (entry.first - peers_share <= most) continue;
    most = entry.first - peers_share;
    report.stack = std::move(entry.second);
    note = fmt::format("it spends {:.0f}% of its time at {}, and {} spends {:.0f}% there",
                       entry.first * 100, line, name_rank(peer.rank()), peers_share * 100);
  }
  if (!note.empty()) report.notes.push_back(note);
}

void add_slowness(const analysis::found::Straggler& straggler, RankReport& report,
                  Symbolizer& symbolizer) {
  // The host of a slow GPU only shows where it waits for it.
  if (straggler.is_gpu_slow()) {
    note_health(report, *straggler.peer);
  } else if (straggler.peer != nullptr) {
    add_extra_time(*straggler.peer, report, symbolizer);
  }
  if (report.stack.empty() && straggler.site != nullptr)
    report.stack = trace_of(*report.rank, straggler.site, symbolizer);
  if (report.stack.empty() && straggler.late_call != nullptr)
    report.stack = trace_of(*report.rank, straggler.late_call->site.get(), symbolizer);
}

void add_swallowed(const analysis::found::Mismatch& mismatch, RankReport& report,
                   Symbolizer& symbolizer) {
  const analysis::ThrowSite& site = *mismatch.swallowed;
  Explanation thrown{.kind = record::ErrorKind::cpp_exception,
                     .relation = "before that, it swallowed",
                     .name = analysis::shorten(analysis::demangle_type(site.type)),
                     .trace = trace_of(*report.rank, site.stack.get(), symbolizer)};
  const Frame* frame = innermost_user_frame(thrown.trace);
  if (frame == nullptr) return;
  if (!mismatch.is_swallowed_cause) {
    return report.notes.push_back(
        fmt::format("earlier, it alone swallowed {} at {}", thrown.name, name_location(*frame)));
  }
  take_location(report, thrown.trace);
  report.headline = fmt::format("skipped an operation after it swallowed {}", thrown.name);
  report.errors.push_back(std::move(thrown));
}

}  // namespace

const analysis::Snapshot* awaited_worker(const Record& rank, const analysis::Snapshot& own) {
  const analysis::Snapshot& worker = rank.snapshots[format::kOfWorker];
  const bool is_fresh = worker.stack && worker.position == own.position &&
                        std::abs(worker.time - own.time) < timing::kSameMoment;
  const bool waits =
      own.stack &&
      std::any_of(own.stack->python.begin(), own.stack->python.end(), [](const auto& frame) {
        return frame.source.path.ends_with("/torch/utils/data/dataloader.py");
      });
  return is_fresh && waits ? &worker : nullptr;
}

RankReport make_hang_report(const Finding& finding, Symbolizer& symbolizer) {
  namespace found = analysis::found;
  symbolizer.take_problems();
  const Record& rank = *finding.witness;
  RankReport report{.rank = &rank};
  if (finding.is_about_idle_host()) {
    add_snapshot(finding, report, symbolizer);
  } else {
    if (const auto* straggler = finding.as<found::Straggler>())
      add_slowness(*straggler, report, symbolizer);
    if (report.stack.empty() && finding.operation != nullptr) {
      report.stack = trace_of(rank, finding.operation->site.get(), symbolizer);
    }
    take_location(report, report.stack);
  }
  if (const auto* stuck = finding.as<found::Stuck>();
      stuck != nullptr && stuck->standstills.front().is_at_gpu())
    add_halt(report, finding.is_at_gpu ? finding.operation : nullptr, symbolizer);
  if (const auto* skip = finding.as<found::SkippedGroup>()) {
    report.stack = trace_of(*skip->skipped.rank, skip->skipped.operation->site.get(), symbolizer);
    take_location(report, report.stack);
  }
  // Python's own exception has the message too.
  if (const auto* mismatch = finding.as<found::Mismatch>();
      mismatch != nullptr && mismatch->swallowed != nullptr && !finding.swallowed.is_cause())
    add_swallowed(*mismatch, report, symbolizer);
  note_gaps(report, symbolizer);
  return report;
}

}  // namespace ranktrace::report
