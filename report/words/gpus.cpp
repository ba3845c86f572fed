#include "report/words/gpus.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "analysis/knowledge/gpu_evidence.h"
#include "analysis/model/operations.h"
#include "common/gpu_errors.h"
#include "report/words/words.h"

namespace ranktrace::report {
namespace {

using Members = std::vector<const Record*>;

std::string advise_on_links(const Members& members) {
  constexpr size_t kMaxHosts = 8;
  std::set<std::string_view> hosts;
  for (const Record* rank : members) hosts.insert(rank->host);
  if (hosts.size() == 1) {
    return fmt::format("no rank is late, so look at the network between the GPUs of host {}",
                       *hosts.begin());
  }
  const size_t shown = std::min(hosts.size(), kMaxHosts);
  return fmt::format("no rank is late, so look at the network between hosts {}{}",
                     fmt::join(hosts.begin(), std::next(hosts.begin(), shown), ", "),
                     shown < hosts.size() ? fmt::format(" and {} more", hosts.size() - shown) : "");
}

// Empty if the collective's call of NCCL is not known.
std::string describe_counts(const Members& members, const analysis::Call& call) {
  const Operation* inner = analysis::find_latest(*call.rank, [&](const Operation& each) {
    return each.runtime == record::Runtime::nccl && each.channel() == record::Channel::collective &&
           (&each == call.operation || each.parent == call.operation->number);
  });
  if (inner == nullptr) return {};
  std::set<uint64_t> counts;
  for (const Record* rank : members) {
    if (const auto* group = rank->find_group(inner->group)) counts.insert(group->collectives);
  }
  if (counts.empty()) return {};
  return fmt::format(
      "on this communicator NCCL has finished {} collectives, and was given {} on each rank",
      inner->sequence - 1,
      counts.size() == 1 ? fmt::to_string(*counts.begin())
                         : fmt::format("{} to {}", *counts.begin(), *counts.rbegin()));
}

std::string describe_errors(const Members& members) {
  for (const Record* rank : members) {
    if (const Error* failure = transport_failure(*rank)) {
      return fmt::format("{} had {}: {}", name_rank(rank->rank()), name_failure(*failure),
                         failure->message);
    }
  }
  for (const Record* rank : members) {
    if (rank->gpu.nccl_warning.empty()) continue;
    return fmt::format("NCCL reports no error, but its last warning on {} ({}) was: {}",
                       name_rank(rank->rank()), rank->host, rank->gpu.nccl_warning);
  }
  const auto has_asked = [](const Record* rank) { return rank->gpu.nccl_poll_time != 0; };
  return std::ranges::all_of(members, has_asked)
             ? "NCCL reports no error or warning on any of them; NCCL_DEBUG=INFO shows its links"
             : "not every rank has asked NCCL for errors; NCCL_DEBUG=WARN would print them";
}

}  // namespace

std::string name_gpu(const Record& rank, const analysis::Device& device) {
  return fmt::format("GPU {} (bus {}) of host {}", device.index, device.bus_id, rank.host);
}

std::vector<std::string_view> name_clock_limits(uint64_t bits) {
  std::vector<std::string_view> names;
  for (const common::ClockLimit& limit : common::kClockLimits) {
    if (bits != format::kUnknownReading && (bits & limit.bit) != 0) names.push_back(limit.text);
  }
  return names;
}

std::string describe_health(const format::DeviceHealth& health) {
  if (health.time == 0) return {};
  const auto is_known = [](uint64_t reading) { return reading != format::kUnknownReading; };
  std::vector<std::string> parts;
  if (is_known(health.clock)) {
    parts.push_back(is_known(health.top_clock)
                        ? fmt::format("{} of {} MHz", health.clock, health.top_clock)
                        : fmt::format("{} MHz", health.clock));
  }
  if (is_known(health.temperature)) parts.push_back(fmt::format("{} C", health.temperature));
  if (is_known(health.clock_limits)) {
    const auto limits = name_clock_limits(health.clock_limits);
    parts.push_back(limits.empty() ? "not throttled"
                                   : fmt::format("throttled by {}", fmt::join(limits, " and ")));
  }
  if (is_known(health.corrected_errors) && is_known(health.uncorrected_errors)) {
    parts.push_back(fmt::format("{} corrected and {} uncorrected ECC errors",
                                health.corrected_errors, health.uncorrected_errors));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::vector<std::string> describe_network(const Job& job, const analysis::Call& call) {
  Members members;
  for (const Record& rank : job.ranks) {
    if (rank.find_group(call.operation->group) != nullptr) members.push_back(&rank);
  }
  std::vector<std::string> notes{advise_on_links(members), describe_counts(members, call),
                                 describe_errors(members)};
  if (call.operation->is_hidden_in_replay()) {
    notes[0] =
        "a kernel of the graph may hang on one GPU, or the network may be down; to find the "
        "rank, rerun with RANKTRACE_CUDA_GRAPH_MARKS=1";
    notes[1].clear();
  }
  for (const Record* rank : members) {
    if (rank->gpu.xids.empty() || is_of_other_process(*rank, rank->gpu.xids.back())) continue;
    notes.push_back(fmt::format("the GPU of {} ({}) reported Xid {}", name_rank(rank->rank()),
                                rank->host, rank->gpu.xids.back().number));
    break;
  }
  std::erase(notes, "");
  return notes;
}

}  // namespace ranktrace::report
