#include "report/verdict/bystanders.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/knowledge/evidence.h"
#include "report/verdict/rank_report.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

// Which needs lack a culprit. Many ranks share each.
std::vector<bool> needs_of_culprits(const analysis::WaitGraph& graph, const Finding& finding) {
  std::vector<bool> lacks_culprit;
  for (const analysis::Need& need : graph.needs) {
    const bool is_wildcard = need.is_vague && need.group_size == 0;
    lacks_culprit.push_back(!need.is_within_rank && !is_wildcard &&
                            std::any_of(need.from.begin(), need.from.end(), [&](size_t actor) {
                              return finding.blames(graph.actors[actor].rank->rank());
                            }));
  }
  return lacks_culprit;
}

Bystanders locate(const analysis::Actor& actor, const std::vector<bool>& lacks_culprit,
                  Sites& sites) {
  const Record& rank = *actor.rank;
  Bystanders place{.is_open = actor.waits() || actor.is_stream};
  const Operation* operation = actor.operation;
  if (operation == nullptr || (!place.is_open && operation->state < record::State::untracked))
    return {};
  place.operation = name_operation(rank, *operation);
  place.location = sites.of(rank, place_of_wait(rank, *operation));
  place.waited_for_culprit = !actor.needs.empty() && lacks_culprit[actor.needs.front()];
  return place;
}

}  // namespace

std::vector<Bystanders> find_bystanders(const Job& job, const Finding& finding,
                                        Symbolizer& symbolizer) {
  Sites sites(symbolizer);
  std::vector<Bystanders> groups;
  std::map<std::tuple<std::string, std::string, bool>, size_t> by_place;
  std::set<int> named(finding.culprits.begin(), finding.culprits.end());
  for (const Side& side : finding.sides) named.insert(side.ranks.begin(), side.ranks.end());
  for (const analysis::Wait& wait : finding.waits)
    named.insert(wait.ranks.begin(), wait.ranks.end());
  const analysis::WaitGraph graph = graph_aftermath(job, finding.culprits);
  const std::vector<bool> lacks_culprit = needs_of_culprits(graph, finding);
  for (const Record& rank : job.ranks) {
    if (named.contains(rank.rank())) continue;
    const Bystanders place =
        locate(graph.actors[graph.front_of(job.index_of(rank))], lacks_culprit, sites);
    const auto [entry, is_new] = by_place.try_emplace(
        {place.operation, name_location(place.location), place.waited_for_culprit}, groups.size());
    if (is_new) groups.push_back(place);
    groups[entry->second].ranks.push_back(rank.rank());
  }
  std::stable_sort(groups.begin(), groups.end(),
                   [](const Bystanders& left, const Bystanders& right) {
                     return std::pair(left.waited_for_culprit, left.ranks.size()) >
                            std::pair(right.waited_for_culprit, right.ranks.size());
                   });
  return groups;
}

}  // namespace ranktrace::report
