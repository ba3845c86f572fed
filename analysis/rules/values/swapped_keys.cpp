// A string variable that takes the same values on all ranks, but at other collectives, shows that
// they add up unlike things.
#include <map>

#include "analysis/model/operations.h"
#include "analysis/rules/rules.h"
#include "analysis/rules/values/majority.h"
#include "common/hash.h"

namespace ranktrace::analysis {

Outcome find_swapped_keys(const Evidence& evidence) {
  struct Variable {
    std::vector<Vote> votes;
    std::vector<const KeyOrder*> items;  // Beside the votes.
  };
  // The innermost variable comes first.
  std::map<std::tuple<uint32_t, uint64_t, std::string, std::string>, Variable> variables;
  for (const Record& rank : evidence.job.ranks) {
    for (const KeyOrder& keys : rank.values.keys) {
      const Operation& call = keys.first.operation;
      const Group* group = rank.find_group(call.group);
      if (group == nullptr || group->has(format::kUnaligned)) continue;
      Variable& variable =
          variables[{keys.depth, call.group, key_of(call.site.get()), keys.variable}];
      variable.votes.push_back(
          {&rank, static_cast<uint32_t>(common::mix(keys.count, keys.unordered) >> 32),
           keys.ordered});
      variable.items.push_back(&keys);
    }
  }
  for (const auto& [key, variable] : variables) {
    const VoteResult comparison =
        compare(variable.votes, variable.votes.front().rank->find_group(std::get<1>(key))->size);
    if (!comparison.differs()) continue;
    const KeyOrder& keys = *variable.items[comparison.witness];
    return Outcome::of({.what = found::SwappedKeys{&keys, comparison.compared},
                        .kind = Kind::bad_value,
                        .culprits = comparison.odd,
                        .witness = variable.votes[comparison.witness].rank,
                        .time = keys.first.operation.start_time,
                        .operation = &keys.first.operation,
                        .kept_call = &keys.first});
  }
  return {};
}

}  // namespace ranktrace::analysis
