#include "cli/job_status.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

#include "analysis/graph/waits.h"
#include "analysis/knowledge/evidence.h"
#include "common/clock.h"
#include "report/json/shared_fields.h"
#include "report/text/places.h"
#include "report/text/report_text.h"
#include "report/verdict/rank_report.h"
#include "report/words/rows.h"
#include "report/words/words.h"

namespace ranktrace::cli {
namespace {

using analysis::Job;
using analysis::Record;
using Json = nlohmann::ordered_json;

constexpr size_t kMaxStatusLines = 20;

struct GroupProgress {
  std::string_view runtime;
  std::string name;
  std::map<uint64_t, std::vector<int>, std::greater<>> ranks_by_count;
};

// Ranks that wait in the same way, or are outside any wait in the same way.
struct RankPlace {
  analysis::RankSet ranks;
  bool waits = false;
  analysis::RankSet awaited;
  std::string text;
  std::optional<int64_t> quiet_time;  // Unknown before the first operation.
  std::optional<analysis::Frame> location;
};

std::vector<GroupProgress> progress_of(const Job& job) {
  std::vector<GroupProgress> groups;
  std::map<uint64_t, size_t> index_by_id;
  for (const Record& rank : job.ranks) {
    for (const analysis::Group& group : rank.groups) {
      if (group.size < 2 || group.has(record::format::kFreed)) continue;
      const auto [entry, is_new] = index_by_id.try_emplace(group.id, groups.size());
      if (is_new) groups.push_back({name_of(group.runtime), report::name_group(rank, group.id)});
      groups[entry->second].ranks_by_count[group.collectives].push_back(rank.rank());
    }
  }
  return groups;
}

// Only the first `located` get a location, which may take reading a binary.
std::vector<RankPlace> places_of(const Job& job, analysis::Symbolizer& symbolizer, size_t located) {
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
  std::vector<RankPlace> places;
  report::Sites sites(symbolizer);
  const auto add = [&](RankPlace place, const Record& rank, const analysis::Operation* call) {
    if (call != nullptr) place.quiet_time = graph.actors[job.index_of(rank)].quiet_time;
    if (call != nullptr && places.size() < located) place.location = sites.of(rank, *call);
    places.push_back(std::move(place));
  };
  for (const analysis::Wait& wait : fold_waits(graph, waiting))
    add({wait.ranks, true, wait.awaited, report::describe_wait(wait)}, *wait.rank, wait.place);
  for (const auto& [text, leaders] : idle) {
    const analysis::Actor& first = graph.actors[leaders.front()];
    add({graph.ranks_of(leaders), false, {}, text}, *first.rank, first.last_operation);
  }
  return places;
}

void add_progress(report::Lines& lines, const std::vector<GroupProgress>& groups) {
  for (const GroupProgress& group :
       std::span(groups).first(std::min(groups.size(), kMaxStatusLines))) {
    std::string text = fmt::format("{} group {}:", group.runtime, group.name);
    for (const auto& [count, ranks] : group.ranks_by_count)
      text += fmt::format(" {} at #{};", report::name_ranks(ranks), count);
    text.pop_back();
    lines.add(0, text, 300);
  }
  if (groups.size() > kMaxStatusLines)
    lines.add(0, fmt::format("and {} more groups", groups.size() - kMaxStatusLines));
}

void add_places(report::Lines& lines, const std::vector<RankPlace>& places) {
  std::vector<report::ShownSide> shown;
  for (const RankPlace& place : places) {
    const int64_t seconds = place.quiet_time.value_or(0) / common::kSecond;
    shown.push_back({place.ranks,
                     seconds > 0 ? fmt::format("{}, for {} s", place.text, seconds) : place.text,
                     place.location});
  }
  report::add_sides(lines, shown, kMaxStatusLines);
}

Json group_json(const GroupProgress& group) {
  Json progress = Json::array();
  for (const auto& [count, ranks] : group.ranks_by_count)
    progress.push_back({{"collectives", count}, {"ranks", ranks}});
  return {{"name", group.name}, {"runtime", group.runtime}, {"progress", progress}};
}

Json place_json(const RankPlace& place) {
  Json json{{"ranks", place.ranks},
            {"waits", place.waits},
            {"awaited_ranks", place.awaited},
            {"text", place.text},
            {"seconds", nullptr},
            {"location", report::location_json(place.location)}};
  if (place.quiet_time) json["seconds"] = static_cast<double>(*place.quiet_time) / common::kSecond;
  return json;
}

Json rank_json(const Record& rank) {
  return {{"rank", rank.rank()},
          {"host", rank.host},
          {"pid", rank.identity.pid},
          {"fate", name_of(analysis::fate_of(rank))},
          {"operations", rank.operation_count}};
}

}  // namespace

bool is_running(const Job& job) {
  return std::any_of(job.ranks.begin(), job.ranks.end(), [](const Record& rank) {
    return rank.seal == 0 && analysis::fate_of(rank) == analysis::Fate::running;
  });
}

report::Text render_status(const Job& job, analysis::Symbolizer& symbolizer) {
  report::Lines lines("");
  lines.add(0, fmt::format("{} of {} ranks, {}", job.ranks.size(), job.world_size,
                           is_running(job) ? "running" : "as last recorded"));
  add_progress(lines, progress_of(job));
  add_places(lines, places_of(job, symbolizer, kMaxStatusLines));
  if (const auto slowdown = report::show_slowdown(job, symbolizer)) add_slowdown(lines, *slowdown);
  if (!job.earlier_jobs.empty())
    lines.add(0, "this is the latest job; another is in " + job.earlier_jobs.front());
  return lines.text();
}

std::string status_json(const Job& job, analysis::Symbolizer& symbolizer) {
  Json document{{"schema", 1},
                {"running", is_running(job)},
                {"world_size", job.world_size},
                {"missing_ranks", job.missing_ranks()},
                {"groups", Json::array()},
                {"places", Json::array()},
                {"ranks", Json::array()},
                {"earlier_jobs", job.earlier_jobs}};
  document.update(report::slowdown_fields(report::show_slowdown(job, symbolizer)));
  for (const GroupProgress& group : progress_of(job))
    document["groups"].push_back(group_json(group));
  for (const RankPlace& place : places_of(job, symbolizer, SIZE_MAX))
    document["places"].push_back(place_json(place));
  for (const Record& rank : job.ranks) document["ranks"].push_back(rank_json(rank));
  return document.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace ranktrace::cli
