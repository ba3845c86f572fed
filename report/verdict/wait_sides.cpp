#include "report/verdict/wait_sides.h"

#include <fmt/format.h>

#include <map>

#include "analysis/knowledge/evidence.h"
#include "common/hash.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

std::string describe_wait(const analysis::Waits& waits, const analysis::Standing& standing,
                          size_t count) {
  const std::vector<int> awaited = waits.awaited_by(standing);
  const Operation& operation = *standing.operation;
  const bool names_peer = operation.channel() == record::Channel::send ||
                          operation.channel() == record::Channel::receive;
  const std::string tag = names_peer && operation.tag.message_tag > 0
                              ? fmt::format(", tag {}", operation.tag.message_tag)
                              : "";
  const bool is_named =
      names_peer && operation.tag.peer != record::format::kAnyPeer && awaited.size() == 1;
  return fmt::format("{}{} in {}{}", count == 1 ? "waits" : "wait",
                     awaited.empty() || is_named ? "" : " for " + name_ranks(awaited),
                     name_operation(*standing.rank, operation), tag);
}

}  // namespace

std::vector<Side> sides_of_waits(const analysis::Waits& waits, std::span<const size_t> chosen) {
  std::vector<Side> sides;
  std::vector<const analysis::Standing*> firsts;
  std::map<std::tuple<std::vector<size_t>, std::string, uint64_t>, size_t> by_place;
  std::map<const analysis::Stack*, uint64_t> site_keys;
  for (const size_t index : chosen) {
    const analysis::Standing& standing = waits.standings[index];
    const Operation& place = place_of_wait(*standing.rank, *standing.operation);
    const auto [site, is_new_site] = site_keys.try_emplace(place.site.get());
    if (is_new_site) site->second = common::mix_text(0, analysis::key_of(site->first));
    const auto [entry, is_new] = by_place.try_emplace(
        {standing.needs, name_operation(*standing.rank, *standing.operation), site->second},
        sides.size());
    if (is_new) {
      sides.push_back({.rank = standing.rank, .operation = &place});
      firsts.push_back(&standing);
    }
    sides[entry->second].ranks.push_back(standing.rank->rank());
  }
  for (size_t index = 0; index < sides.size(); ++index) {
    sides[index].text = describe_wait(waits, *firsts[index], sides[index].ranks.size());
  }
  return sides;
}

}  // namespace ranktrace::report
