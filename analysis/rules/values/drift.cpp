// Compares the ranks' digests block by block. The finest block that the records still hold says how
// exactly the first difference can be placed.
#include <algorithm>
#include <map>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"
#include "analysis/rules/values/majority.h"

namespace ranktrace::analysis {
namespace {

// While the job runs, its ranks may be about to average their replicas.
constexpr size_t kStepsApartInLiveJob = 8;

struct Block {
  std::vector<Vote> votes;
  std::vector<const DigestBlock*> items;  // Beside the votes.
  VoteResult comparison;

  [[nodiscard]] const DigestBlock& item() const { return *items[comparison.witness]; }
  [[nodiscard]] const Record& witness() const { return *votes[comparison.witness].rank; }
  [[nodiscard]] auto end() const {
    return std::tuple(item().last_training_steps, item().last_sequence, item().level);
  }
};

using Blocks = std::map<std::pair<uint32_t, uint64_t>, Block>;  // By level and number.
using Subject = std::pair<uint32_t, uint64_t>;                  // A model or 0, and a group.

std::map<Subject, Blocks> compared_blocks(const Job& job) {
  std::map<Subject, Blocks> subjects;
  for (const Record& rank : job.ranks) {
    // An abort lets a stream run on with whatever its buffers hold.
    if (rank.failed_operations != 0) continue;
    for (const DigestBlock& item : rank.values.digests) {
      const Group* group = rank.find_group(item.first.operation.group);
      if (group == nullptr || group->has(format::kUnaligned)) continue;
      Block& block = subjects[{item.model, group->id}][{item.level, item.block}];
      block.votes.push_back({&rank, item.covered, item.digest});
      block.items.push_back(&item);
    }
  }
  for (auto& [subject, blocks] : subjects) {
    for (auto& [key, block] : blocks)
      block.comparison =
          compare(block.votes, block.votes.front().rank->find_group(subject.second)->size);
    std::erase_if(blocks,
                  [](const auto& entry) { return entry.second.comparison.compared.empty(); });
  }
  return subjects;
}

// Replicas that part and come together again, as under local SGD, do so by design.
bool have_parted_for_good(const Job& job, const Blocks& blocks) {
  size_t differing = 0;
  for (const auto& [key, block] : blocks) {
    if (key.first != 0) break;
    if (block.comparison.differs()) {
      ++differing;
    } else if (differing != 0) {
      return false;
    }
  }
  return differing >= (has_finished(job) || has_failed_rank(job) ? 1 : kStepsApartInLiveJob);
}

void list_parameters(const Block& block, found::Drift& what) {
  const auto is_of_model = [&](const Parameter& each) {
    return each.group == block.item().first.operation.group && each.model == block.item().model;
  };
  std::map<std::string_view, const Parameter*> usual;
  for (const Parameter& each : block.votes[block.comparison.usual].rank->values.parameters) {
    if (is_of_model(each)) usual[each.name] = &each;
  }
  what.parameter_count = usual.size();
  for (const Parameter& own : block.witness().values.parameters) {
    const auto other = is_of_model(own) ? usual.find(own.name) : usual.end();
    if (other == usual.end()) continue;
    const bool differs =
        std::ranges::any_of(own.latest, [&](const format::Parameter::Digest& mine) {
          return std::ranges::any_of(other->second->latest,
                                     [&](const format::Parameter::Digest& theirs) {
                                       return mine.index != 0 && mine.index == theirs.index &&
                                              mine.digest != theirs.digest;
                                     });
        });
    if (differs) what.parameters.push_back(own.name);
  }
}

Finding finding_at(const Block& first, const Blocks& blocks) {
  found::Drift what{.first = &first.item(), .compared = first.comparison.compared};
  for (const auto& [key, block] : blocks) {
    if (!block.comparison.differs() && block.end() < first.end())
      what.equal_until = std::max(what.equal_until.value_or(0), block.item().last_training_steps);
  }
  if (what.is_of_replicas()) list_parameters(first, what);
  const KeptCall& call = first.item().first;
  return {.what = std::move(what),
          .kind = Kind::bad_value,
          .culprits = first.comparison.odd,
          .witness = &first.witness(),
          .time = call.operation.start_time,
          .operation = &call.operation,
          .kept_call = &call};
}

}  // namespace

Outcome find_drift(const Evidence& evidence) {
  const Block* first = nullptr;
  const Blocks* of_first = nullptr;
  const auto subjects = compared_blocks(evidence.job);
  for (const auto& [subject, blocks] : subjects) {
    if (subject.first != 0 && !have_parted_for_good(evidence.job, blocks)) continue;
    for (const auto& [key, block] : blocks) {
      if (!block.comparison.differs() || (first != nullptr && first->end() <= block.end()))
        continue;
      first = &block;
      of_first = &blocks;
    }
  }
  return first == nullptr ? Outcome() : Outcome::of(finding_at(*first, *of_first));
}

}  // namespace ranktrace::analysis
