// The others have waited too long, and their waits lead to a live rank that is outside any
// operation.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"
#include "common/text.h"
#include "report/verdict/wait_sides.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

bool shows_driver(const MachineState& state) {
  constexpr size_t kBytesToSearch = 2048;
  // Below the stack pointer lie the return addresses of calls that have ended.
  const size_t first = std::min(state.stack_pointer - state.stack_address, state.stack.size());
  const size_t end = std::min(state.stack.size(), first + kBytesToSearch);
  for (size_t at = first; at + sizeof(uint64_t) <= end; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &state.stack[at], sizeof word);
    const auto module = state.frame_at(word, true).module;
    if (module && common::base_name(module->path).starts_with("libcuda.so")) return true;
  }
  return false;
}

// Its GPU may be in a collective that we cannot see: a graph's, or a custom kernel's.
bool may_wait_for_gpu(const Standing& standing) {
  const Record& rank = *standing.rank;
  const Snapshot* snapshot = standing.snapshot;
  if (rank.gpu.devices.empty() || standing.is_stopped) return false;
  if (rank.gpu.calls_under_way != 0 || (snapshot != nullptr && snapshot->has(format::kInCudaCall)))
    return true;
  // A static CUDA runtime's calls are not seen.
  return rank.gpu.launch_count == 0 && (snapshot == nullptr || !snapshot->machine_state ||
                                        shows_driver(*snapshot->machine_state));
}

struct Chain {
  std::vector<size_t> waiting;
  std::vector<size_t> ends;
  std::vector<size_t> at_gpu;
  bool is_vague = false;
  bool has_unknown_rank = false;
  int64_t duration = 0;
};

// A rank that has made an operation in the meantime is slow, and not stuck.
bool is_end(const Standing& standing, int64_t duration) {
  return standing.is_stopped || (!standing.is_held_up() && standing.stance != Stance::gone &&
                                 standing.quiet_time * 2 >= duration);
}

// A rank that polls a request may be waiting after all, so its needs are followed first.
bool leads_further(const Waits& waits, const Standing& standing, const std::vector<bool>& is_start,
                   int64_t duration) {
  if (standing.stance != Stance::pending || standing.is_stopped) return false;
  return standing.needs.empty() ||
         std::any_of(standing.needs.begin(), standing.needs.end(), [&](size_t need) {
           const auto& ranks = waits.needs[need].ranks;
           return waits.needs[need].has_unknown_rank ||
                  std::any_of(ranks.begin(), ranks.end(), [&](size_t index) {
                    return !is_start[index] && is_end(waits.standings[index], duration);
                  });
         });
}

Chain follow(const Waits& waits, const std::vector<size_t>& starts) {
  Chain chain;
  std::vector<bool> is_start(waits.standings.size());
  for (const size_t index : starts) {
    is_start[index] = true;
    chain.duration = std::max(chain.duration, waits.standings[index].quiet_time);
  }
  std::vector<bool> seen = is_start;
  std::vector<bool> seen_needs(waits.needs.size());
  chain.waiting = starts;
  for (size_t next = 0; next < chain.waiting.size(); ++next) {
    for (const size_t each : waits.standings[chain.waiting[next]].needs) {
      if (seen_needs[each]) continue;
      seen_needs[each] = true;
      const Need& need = waits.needs[each];
      size_t ends = 0;
      for (const size_t index : need.ranks) {
        const Standing& standing = waits.standings[index];
        const bool stops_here = is_end(standing, chain.duration) &&
                                !leads_further(waits, standing, is_start, chain.duration);
        ends += stops_here ? 1 : 0;
        if (seen[index]) continue;
        seen[index] = true;
        if (stops_here) (may_wait_for_gpu(standing) ? chain.at_gpu : chain.ends).push_back(index);
        if (!stops_here && standing.waits()) chain.waiting.push_back(index);
      }
      // If most of a group is absent, the operation may as well be one too many.
      const bool is_most = need.group_size != 0 && ends * 2 > static_cast<size_t>(need.group_size);
      chain.is_vague =
          chain.is_vague || is_most || (need.is_vague && (ends > 1 || need.has_unknown_rank));
      chain.has_unknown_rank = chain.has_unknown_rank || need.has_unknown_rank;
    }
  }
  for (auto* list : {&chain.waiting, &chain.ends, &chain.at_gpu})
    std::sort(list->begin(), list->end());
  return chain;
}

std::string describe_unexplained(const Waits& waits, const Chain& chain) {
  const std::string wait = fmt::format("a wait of {} s", chain.duration / common::kSecond);
  if (!chain.at_gpu.empty()) {
    return fmt::format("{} leads to {}, whose GPU is busy with work that was not recorded", wait,
                       name_ranks(waits.ranks_at(chain.at_gpu)));
  }
  return wait + (chain.has_unknown_rank ? " leads to a rank without a record"
                                        : " has no cause that the records show");
}

}  // namespace

bool has_timed_out(const Waits& waits) {
  return std::any_of(waits.standings.begin(), waits.standings.end(),
                     [](const Standing& standing) { return standing.has_timed_out; });
}

bool has_lasted(const Waits& waits, const Limits& limits) {
  return has_timed_out(waits) ||
         std::any_of(waits.standings.begin(), waits.standings.end(), [&](const Standing& standing) {
           return standing.is_held_up() && standing.quiet_time >= limits.stall_time;
         });
}

std::optional<Finding> find_stuck(const Job& job, const Waits& waits, const Limits& limits) {
  const auto& standings = waits.standings;
  const bool has_ended = has_failed_rank(job);
  // A stopped process will not arrive by itself, however short the wait has been.
  const bool ended_with_stopped_rank =
      has_ended && std::any_of(standings.begin(), standings.end(),
                               [](const Standing& each) { return each.is_stopped; });
  const bool timed_out = has_timed_out(waits);
  const int64_t limit = timed_out                 ? 0
                        : ended_with_stopped_rank ? std::min(kSettledTime, limits.stall_time)
                                                  : limits.stall_time;
  std::vector<size_t> starts;
  for (size_t index = 0; index < standings.size(); ++index) {
    const Standing& standing = standings[index];
    const bool counts = !timed_out || standing.has_timed_out || standing.quiet_time >= kSettledTime;
    if (standing.is_held_up() && !standing.is_stopped && standing.quiet_time >= limit && counts)
      starts.push_back(index);
  }
  if (starts.empty()) return std::nullopt;

  const Chain chain = follow(waits, starts);
  Finding finding{.kind = Kind::stuck,
                  .sides = sides_of_waits(waits, chain.waiting),
                  .duration = chain.duration};
  if (chain.ends.empty()) {
    if (timed_out && chain.at_gpu.empty() && !chain.has_unknown_rank) return std::nullopt;
    if (!timed_out && chain.duration < limits.stall_time) return std::nullopt;
    finding.kind = Kind::incomplete;
    finding.claim = describe_unexplained(waits, chain);
    if (chain.at_gpu.empty() && !chain.has_unknown_rank) note_network(job, finding);
    return finding;
  }
  const std::vector<int> ends = waits.ranks_at(chain.ends);
  const Standing& witness = standings[chain.ends.front()];
  finding.witness = witness.rank;
  finding.operation = witness.operation;
  finding.snapshot = witness.snapshot;
  const auto seconds =
      std::max<int64_t>((chain.duration + common::kSecond / 2) / common::kSecond, 1);
  if (chain.is_vague) {
    finding.claim =
        fmt::format("a wait of {} s may be for any of {}, with no single culprit; the first is",
                    seconds, name_ranks(ends));
  } else {
    finding.culprits = ends;
    finding.claim = fmt::format("kept the others waiting for {} s, {}", seconds,
                                witness.is_stopped ? "stopped by a signal or a debugger" : "stuck");
  }
  return finding;
}

}  // namespace ranktrace::analysis
