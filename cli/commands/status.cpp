// ranktrace status
#include <fmt/format.h>

#include <map>
#include <thread>

#include "analysis/graph/alignment.h"
#include "analysis/knowledge/evidence.h"
#include "analysis/load/load.h"
#include "cli/commands/reading.h"
#include "common/timing.h"
#include "report/text/places.h"
#include "report/text/report_text.h"
#include "report/text/terminal.h"
#include "report/verdict/rank_report.h"
#include "report/words/rows.h"
#include "report/words/words.h"

namespace ranktrace::cli {
namespace {

using analysis::Job;
using analysis::Record;

constexpr size_t kMaxLines = 20;

void add_progress(report::Lines& lines, const Job& job) {
  struct Progress {
    std::string title;
    std::map<uint64_t, std::vector<int>, std::greater<>> ranks_by_count;
  };
  std::map<uint64_t, Progress> groups;
  std::vector<uint64_t> order;
  for (const Record& rank : job.ranks) {
    for (const analysis::Group& group : rank.groups) {
      if (group.size < 2 || group.has(record::format::kFreed)) continue;
      Progress& progress = groups[group.id];
      if (progress.title.empty()) order.push_back(group.id);
      progress.title =
          fmt::format("{} group {}", name_of(group.runtime), report::name_group(rank, group.id));
      progress.ranks_by_count[group.collectives].push_back(rank.rank());
    }
  }
  for (const uint64_t id : std::span(order).first(std::min(order.size(), kMaxLines))) {
    std::string text = groups[id].title + ":";
    for (const auto& [count, ranks] : groups[id].ranks_by_count) {
      text += fmt::format(" {} at #{};", report::name_ranks(ranks), count);
    }
    text.pop_back();
    lines.add(0, text, 300);
  }
  if (order.size() > kMaxLines)
    lines.add(0, fmt::format("and {} more groups", order.size() - kMaxLines));
}

void add_ranks(report::Lines& lines, const Job& job, analysis::Symbolizer& symbolizer) {
  const analysis::WaitGraph graph = analysis::graph_waits(job);
  std::vector<analysis::ActorId> waiting;
  std::map<std::string, std::vector<analysis::ActorId>> idle;
  for (analysis::ActorId leader = 0; leader < graph.rank_count; ++leader) {
    const analysis::Actor& thread = graph.actors[leader];
    if (thread.waits() && !thread.is_stopped) {
      waiting.push_back(graph.front_of(leader));
    } else {
      idle[report::describe_idle(thread)].push_back(leader);
    }
  }
  std::vector<report::ShownSide> shown;
  const auto show = [&](analysis::RankSet ranks, const std::string& text, const Record& rank,
                        const analysis::Operation* place) {
    const int64_t seconds = graph.actors[job.index_of(rank)].quiet_time / common::kSecond;
    const bool is_timed = place != nullptr && seconds > 0;
    shown.push_back({std::move(ranks), is_timed ? fmt::format("{}, for {} s", text, seconds) : text,
                     place == nullptr || shown.size() >= kMaxLines
                         ? std::nullopt
                         : report::site_of(rank, *place, symbolizer)});
  };
  for (const analysis::Wait& wait : fold_waits(graph, waiting))
    show(wait.ranks, report::describe_wait(wait), *wait.rank, wait.place);
  for (const auto& [text, leaders] : idle) {
    const analysis::Actor& first = graph.actors[leaders.front()];
    show(graph.ranks_of(leaders), text, *first.rank, first.last_operation);
  }
  report::add_sides(lines, shown, kMaxLines);
}

bool is_running(const Job& job) {
  return std::any_of(job.ranks.begin(), job.ranks.end(), [](const Record& rank) {
    return rank.seal == 0 && analysis::fate_of(rank) == analysis::Fate::running;
  });
}

report::Text render_status(const Job& job, analysis::Symbolizer& symbolizer) {
  report::Lines lines("");
  lines.add(0, fmt::format("{} of {} ranks, {}", job.ranks.size(), job.world_size,
                           is_running(job) ? "running" : "as last recorded"));
  add_progress(lines, job);
  add_ranks(lines, job, symbolizer);
  if (!job.earlier_jobs.empty())
    lines.add(0, "this is the latest job; another is in " + job.earlier_jobs.front());
  return lines.text();
}

}  // namespace

int status_command(const ReadOptions& options) {
  Job job = read_live_job(options);
  analysis::Symbolizer symbolizer(!options.raw, job.resolved);
  const std::string folder = job.folder;
  report::print_coloured(render_status(job, symbolizer));
  while (options.watch && is_running(job)) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(timing::kStatusRefresh));
    job = analysis::load_job(options.paths.empty() ? std::span(&folder, 1)
                                                   : std::span(options.paths));
    if (job.ranks.empty()) break;
    report::print(report::takes_escapes(STDOUT_FILENO) ? "\x1b[H\x1b[2J" : "\n");
    report::print_coloured(render_status(job, symbolizer));
  }
  if (options.watch) report::print("the job has ended\n");
  return kExitHealthy;
}

}  // namespace ranktrace::cli
