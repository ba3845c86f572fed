#include "watcher/live/live_evidence.h"

#include <algorithm>
#include <csignal>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"
#include "common/futex.h"
#include "common/process.h"
#include "common/settings.h"
#include "common/timing.h"
#include "record/live/live_folder.h"
#include "record/live/writer.h"
#include "watcher/live/snapshot_request.h"

namespace ranktrace::watcher {
namespace {

using analysis::Actor;
using analysis::Job;
using analysis::Record;
using record::shared;

template <typename Change>
void change_headers(const Job& job, Change change) {
  for (const Record& rank : job.ranks) {
    if (const record::LiveHeader header(common::Path::of(rank.path)); header) change(header);
  }
}

bool is_alive(const Record& rank) {
  return common::is_alive(rank.identity.pid, rank.identity.start_ticks);
}

}  // namespace

bool take_due_snapshots(const Job& job, bool is_asked) {
  const auto has_waited = [](const Actor& thread) {
    return thread.waits() && thread.quiet_time >= timing::kWaitBeforeSnapshots;
  };
  if (!common::is_on(common::setting::kSnapshots)) return false;
  const analysis::WaitGraph graph = analysis::graph_waits(job);
  if (!is_asked && std::none_of(graph.leaders().begin(), graph.leaders().end(), has_waited))
    return false;
  // Once the job falls apart, a rank is no longer where it was when that mattered.
  const bool is_ending = std::any_of(job.ranks.begin(), job.ranks.end(), [](const Record& rank) {
    return analysis::is_falling_apart(rank) || analysis::follows_stop_request(rank, rank.copy_time);
  });
  std::vector<const Record*> due;
  for (const Actor& thread : graph.leaders()) {
    const analysis::Snapshot* last = thread.snapshot;
    const bool is_stale = last != nullptr && !is_ending &&
                          thread.rank->copy_time - last->time >
                              std::clamp(thread.quiet_time / 4, timing::kShortestSnapshotLife,
                                         timing::kLongestSnapshotLife);
    if (thread.state != analysis::ActorState::ended &&
        analysis::fate_of(*thread.rank) == analysis::Fate::running &&
        thread.quiet_time >= timing::kQuietBeforeSnapshot && (last == nullptr || is_stale))
      due.push_back(thread.rank);
  }
  return request_snapshots(due, false);
}

bool lacks_snapshot(const analysis::Finding& finding) {
  const analysis::Snapshot* snapshot = finding.snapshot;
  const bool has_frames = snapshot != nullptr && (snapshot->stack || snapshot->machine_state);
  return finding.kind == analysis::Kind::stuck && finding.is_about_idle_host() && !has_frames;
}

bool insist_on_snapshot(const analysis::Finding& finding) {
  return lacks_snapshot(finding) && request_snapshots({&finding.witness, 1}, true);
}

void sample_if_suspect(const Job& job) {
  constexpr analysis::StragglerBar kSuspicion{5, timing::kSuspectedStragglerCost};
  const auto is_sampled = [](const Record& rank) { return rank.samples_wanted != 0; };
  const bool has_samples = std::any_of(job.ranks.begin(), job.ranks.end(), is_sampled);
  // The first samples may show another phase of the job, so they are taken again for a finding.
  const uint32_t ring = record::format::kSampleSlots;
  const uint32_t wanted = has_samples ? 2 * ring : ring;
  if (job.ranks.front().samples_wanted >= wanted ||
      !has_straggler(job, has_samples ? analysis::StragglerBar{} : kSuspicion))
    return;
  change_headers(job, [&](const record::LiveHeader& header) {
    shared(header.control().samples_wanted).store(wanted);
    common::ring(header.control().bell);
  });
}

void note_core_waits(const Job& job) {
  change_headers(job, [](const record::LiveHeader& header) {
    std::array<char, 96> buffer{};
    std::string_view line = common::read_start(
        common::Text<48>::of("/proc/", header->identity.pid, "/schedstat").c_str(), buffer);
    common::take_field(line, ' ');
    const auto total = common::parse_unsigned(common::take_field(line, ' '));
    auto& [first, last] = header->pace.core_waits;
    // The start, with its imports, says nothing about the steps.
    if (total && header->pace.moments != 0 && header->end.time == 0)
      (first.time == 0 ? first : last) = {common::now(), static_cast<int64_t>(*total)};
  });
}

void end_hanging_job(const Job& job) {
  // All are marked before the first goes, so that none is taken for killed.
  change_headers(job, [now = common::now()](const record::LiveHeader& header) {
    shared(header.control().end_job_time).store(now);
  });
  change_headers(
      job, [](const record::LiveHeader& header) { shared(header.control().ends_job).store(1); });
  change_headers(job,
                 [](const record::LiveHeader& header) { common::ring(header.control().bell); });
  common::wait_until(timing::kExitOnHang,
                     [&] { return std::none_of(job.ranks.begin(), job.ranks.end(), is_alive); });
  for (const Record& rank : job.ranks) {
    if (is_alive(rank)) kill(rank.identity.pid, SIGKILL);
  }
}

}  // namespace ranktrace::watcher
