#include "report/html/page_data.h"

#include <nlohmann/json.hpp>

#include "analysis/knowledge/evidence.h"
#include "common/text.h"
#include "report/html/heat_map.h"
#include "report/html/operation_maps.h"
#include "report/html/wait_graph.h"
#include "report/text/places.h"
#include "report/text/report_text.h"
#include "report/text/trace_text.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxRows = 24;
constexpr size_t kMaxStacks = 32;
constexpr size_t kMaxHeadings = 4;
constexpr size_t kMaxPageLines = 2000;
constexpr size_t kMaxLine = 4000;

// A list that is cut at `limit` says how many items and ranks it lacks.
template <typename Items, typename Convert>
Json cut_list(const Items& items, size_t limit, Convert convert) {
  Json shown = Json::array();
  size_t ranks = 0;
  for (const auto& item : items) {
    if (shown.size() < limit) {
      shown.push_back(convert(item));
    } else {
      ranks += item.ranks.size();
    }
  }
  return {{"shown", shown}, {"more", items.size() - shown.size()}, {"more_ranks", ranks}};
}

// Sorted ranks as runs of [first, count, stride].
Json ranks_json(const std::vector<int>& ranks) {
  Json runs = Json::array();
  for (size_t first = 0, end = 1; first < ranks.size(); first = end++) {
    const int64_t stride = end < ranks.size() ? int64_t{ranks[end]} - ranks[first] : 1;
    while (end < ranks.size() && int64_t{ranks[end]} - ranks[end - 1] == stride) ++end;
    if (stride != 1 && end - first < 4) end = first + 1;
    runs.push_back({ranks[first], end - first, end - first == 1 ? 1 : stride});
  }
  return runs;
}

Json lines_json(std::string_view text) {
  Json lines = Json::array();
  while (!text.empty() && lines.size() < kMaxPageLines)
    lines.push_back(common::take_field(text, '\n'));
  if (!text.empty()) lines.push_back(" (the rest is left out)");
  return lines;
}

// As text, since a script's numbers have only 53 bits.
std::string step_text(std::optional<int64_t> step) { return step ? std::to_string(*step) : ""; }

Text trace_text(const analysis::Trace& trace, bool full) {
  Lines lines("");
  add_trace(lines, trace, full);
  return lines.text();
}

Json verdict_json(const Verdict& verdict, bool full) {
  const auto side_json = [](const ShownSide& side) {
    return Json{{"ranks", ranks_json(side.ranks)},
                {"text", side.text},
                {"site", name_location(side.location)}};
  };
  const auto bystanders_json = [](const Bystanders& group) {
    return Json{{"ranks", ranks_json(group.ranks)},
                {"operation", group.operation},
                {"is_open", group.is_open},
                {"is_victim", group.waited_for_culprit},
                {"site", name_location(group.location)}};
  };
  std::vector<std::string> notes;
  for (const ShownStandstill& each : verdict.standstills) {
    if (notes.size() < kMaxRows) notes.push_back(name_rank(each.rank) + ": " + each.text);
  }
  for (const ShownSide& side : verdict.sides) {
    if (side.parting && notes.size() < kMaxRows)
      notes.push_back(name_ranks(side.ranks) + " came " + name_parting(side));
  }
  if (!verdict.module.empty()) notes.push_back("in module " + verdict.module);
  notes.insert(notes.end(), verdict.notes.begin(), verdict.notes.end());
  if (!verdict.next_step.empty()) notes.push_back("try: " + verdict.next_step);
  return {
      {"kind", name_of(verdict.kind)},
      {"summary", verdict.summary},
      {"culprits", ranks_json(verdict.culprits)},
      {"message", lines_json(verdict.message)},
      {"step", step_text(verdict.step)},
      {"site", name_location(verdict.location)},
      {"source", lines_json(verdict.location ? trace_text({*verdict.location}, full).plain() : "")},
      {"sides", cut_list(verdict.sides, kMaxRows, side_json)},
      {"bystanders", cut_list(verdict.bystanders, kMaxRows, bystanders_json)},
      {"notes", notes},
      {"witness", verdict.report ? verdict.report->rank->rank() : -1},
      {"report",
       lines_json(verdict.report ? render_rank_report(*verdict.report, full, "").plain() : "")}};
}

Json row_json(const Row& row) {
  Json cells = Json::array();
  for (const Cell& cell : row.cells) {
    cells.push_back({{"state", name_of(cell.state)},
                     {"name", cell.name},
                     {"arguments", cell.arguments},
                     {"site", cell.site},
                     {"mark", cell.mark},
                     {"step", step_text(cell.step)},
                     {"shortest", cell.shortest},
                     {"longest", cell.longest}});
  }
  return {{"ranks", ranks_json(row.ranks)},
          {"is_culprit", row.is_culprit},
          {"fate", row.fate},
          {"cells", cells}};
}

Json maps_json(const OperationMaps& maps) {
  Json groups = Json::array();
  for (const GroupMap& map : maps.groups) {
    Json columns = Json::array();
    for (const Column& column : map.columns)
      columns.push_back({{"sequence", column.sequence}, {"mark", column.mark}});
    groups.push_back({{"title", map.title},
                      {"size", map.size},
                      {"is_of_setups", map.is_of_setups},
                      {"columns", columns},
                      {"rows", cut_list(map.rows, kMaxRows, row_json)}});
  }
  return {{"groups", groups},
          {"group_count", maps.group_count},
          {"last_calls", cut_list(maps.last_calls, kMaxRows, row_json)},
          {"leads_with_last_calls", maps.leads_with_last_calls}};
}

Json waits_json(const WaitGraph& graph) {
  Json nodes = Json::array();
  for (const WaitNode& node : graph.nodes) {
    nodes.push_back({{"ranks", ranks_json(node.ranks)},
                     {"text", node.text},
                     {"site", node.site},
                     {"is_culprit", node.is_culprit},
                     {"is_waiting", node.is_waiting},
                     {"is_in_cycle", node.is_in_cycle}});
  }
  Json edges = Json::array();
  for (const WaitEdge& edge : graph.edges)
    edges.push_back({{"from", edge.from}, {"to", edge.to}, {"is_certain", edge.is_certain}});
  return {{"nodes", nodes},
          {"edges", edges},
          {"is_exact", graph.is_exact},
          {"ranks_left_out", graph.ranks_left_out}};
}

// Ranks with something in common.
struct Set {
  std::string text;
  std::vector<int> ranks;
  bool is_culprit = false;
};

class Sets {
 public:
  size_t add(const std::string& text, int rank, bool is_culprit = false) {
    const auto [entry, is_new] = index_.try_emplace({text, is_culprit}, sets_.size());
    if (is_new) sets_.push_back({text, {}, is_culprit});
    sets_[entry->second].ranks.push_back(rank);
    return entry->second;
  }

  [[nodiscard]] const std::vector<Set>& all() const { return sets_; }

 private:
  std::vector<Set> sets_;
  std::map<std::pair<std::string, bool>, size_t> index_;
};

Json set_json(const Set& set) { return {{"text", set.text}, {"ranks", ranks_json(set.ranks)}}; }

// A rank that failed by itself is where its error was raised.
Place place_of(const Record& rank, const Finding& finding, const Verdict& verdict, bool full,
               Places& places) {
  const analysis::Error* own = analysis::fatal_error(rank);
  const analysis::Error* told = finding.error;
  const bool fails_alike = own != nullptr && told != nullptr && own->stack &&
                           own->stack == told->stack && own->type == told->type &&
                           own->thrown_at == told->thrown_at && !own->machine_state;
  if (verdict.report && told != nullptr && !verdict.report->errors.empty() &&
      !verdict.report->errors.front().trace.empty() && (&rank == finding.witness || fails_alike))
    return {verdict.report->headline, trace_text(verdict.report->errors.front().trace, full)};
  return places.of(rank);
}

Json stacks_json(const Job& job, const Finding& finding, const Verdict& verdict, bool full,
                 analysis::Symbolizer& symbolizer) {
  struct Merged : Set {
    Sets headings;
  };
  Places places(symbolizer, full);
  Sets stacks;
  std::vector<Sets> headings;
  for (const Record& rank : job.ranks) {
    const Place place = place_of(rank, finding, verdict, full, places);
    const size_t index = stacks.add(place.stack.plain(), rank.rank(), finding.blames(rank.rank()));
    headings.resize(stacks.all().size());
    headings[index].add(place.heading, rank.rank());
  }
  std::vector<Merged> merged;
  merged.reserve(headings.size());
  for (size_t index = 0; index < headings.size(); ++index)
    merged.push_back({stacks.all()[index], std::move(headings[index])});
  std::stable_sort(merged.begin(), merged.end(), [](const Set& left, const Set& right) {
    return std::pair(left.is_culprit, left.ranks.size()) >
           std::pair(right.is_culprit, right.ranks.size());
  });
  return cut_list(merged, kMaxStacks, [](const Merged& stack) {
    return Json{{"ranks", ranks_json(stack.ranks)},
                {"is_culprit", stack.is_culprit},
                {"lines", lines_json(stack.text)},
                {"headings", cut_list(stack.headings.all(), kMaxHeadings, set_json)}};
  });
}

template <typename TextOf>
Json sets_json(const Job& job, TextOf text_of) {
  Sets sets;
  for (const Record& rank : job.ranks) sets.add(std::string(text_of(rank)), rank.rank());
  return cut_list(sets.all(), SIZE_MAX, set_json)["shown"];
}

Json time_json(const Job& job, const Finding& finding, const Verdict& verdict) {
  if (!verdict.slowdown) return nullptr;
  Json json{{"headline", verdict.slowdown->headline()},
            {"losses", Json::array()},
            {"columns", Json::array()},
            {"rows", Json::array()}};
  for (const ShownLoss& loss : verdict.slowdown->losses)
    json["losses"].push_back({{"text", loss.text},
                              {"seconds", loss.seconds},
                              {"share", loss.share},
                              {"site", name_location(loss.location)}});
  const HeatMap map = map_heat(job, finding);
  for (const HeatMap::Column& column : map.columns)
    json["columns"].push_back({{"start", column.start},
                               {"end", column.end},
                               {"first_step", column.first_step},
                               {"last_step", column.last_step}});
  for (const HeatMap::Row& row : map.rows)
    json["rows"].push_back(
        {{"ranks", ranks_json(row.ranks)}, {"is_culprit", row.is_culprit}, {"busy", row.busy}});
  return json;
}

void make_printable(Json& json) {
  if (json.is_string()) json = printable(json.get_ref<const std::string&>(), kMaxLine);
  if (!json.is_structured()) return;
  for (Json& part : json) make_printable(part);
}

}  // namespace

std::string page_data(const Job& job, const Finding& finding, const Verdict& verdict, bool full,
                      analysis::Symbolizer& symbolizer) {
  Sites sites(symbolizer);
  Json data{{"world_size", job.world_size},
            {"missing", ranks_json(job.missing_ranks())},
            {"unreadable", job.unreadable.size()},
            {"earlier_jobs", job.earlier_jobs.size()},
            {"hosts", sets_json(job, [](const Record& rank) { return rank.host; })},
            {"fates",
             sets_json(job, [](const Record& rank) { return name_of(analysis::fate_of(rank)); })},
            {"verdict", verdict_json(verdict, full)},
            {"time", time_json(job, finding, verdict)},
            {"maps", maps_json(map_operations(job, finding, sites))},
            {"waits", waits_json(draw_waits(job, finding, sites))},
            {"stacks", stacks_json(job, finding, verdict, full, symbolizer)}};
  make_printable(data);
  std::string text;
  for (const char letter : data.dump(-1, ' ', true, Json::error_handler_t::replace)) {
    if (letter == '<') {
      text += "\\u003c";
    } else {
      text += letter;
    }
  }
  return text;
}

}  // namespace ranktrace::report
