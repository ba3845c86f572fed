#include "report/verdict/bystanders.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/knowledge/evidence.h"
#include "report/verdict/rank_report.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

bool waits_for_any(const Job& job, const Record& rank, const Operation& operation,
                   const std::vector<int>& culprits) {
  const analysis::Group* group = rank.find_group(operation.group);
  if (group == nullptr) return false;
  const auto is_awaited = [&](int other) {
    return std::binary_search(culprits.begin(), culprits.end(), other) &&
           waits_for(rank, operation, *job.find(other));
  };
  if (operation.channel() > record::Channel::collective && is_awaited(global_peer(rank, operation)))
    return true;
  if (operation.channel() == record::Channel::send ||
      operation.channel() == record::Channel::receive)
    return false;
  if (std::ssize(culprits) <= group->size)
    return std::any_of(culprits.begin(), culprits.end(), is_awaited);
  const std::vector<int> members = group->all_members();
  return std::any_of(members.begin(), members.end(), is_awaited);
}

Bystanders locate(const Job& job, const Record& rank, const Finding& finding, Sites& sites) {
  Bystanders place;
  const Operation* operation = open_operation(rank);
  place.is_open = operation != nullptr;
  if (const Operation* last = last_communication(rank);
      operation == nullptr && last != nullptr && last->state >= record::State::untracked) {
    operation = last;
  }
  if (operation == nullptr) return place;
  place.operation = name_operation(rank, *operation);
  place.location = sites.of(rank, place_of_wait(rank, *operation));
  place.waited_for_culprit =
      place.is_open && waits_for_any(job, rank, *operation, finding.culprits);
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
  for (const Record& rank : job.ranks) {
    if (named.contains(rank.rank())) continue;
    const Bystanders place = locate(job, rank, finding, sites);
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
