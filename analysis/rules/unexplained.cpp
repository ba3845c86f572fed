#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"
#include "common/clock.h"
#include "common/signal_names.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

template <typename Accept>
std::vector<int> ranks_where(const Job& job, Accept accept) {
  std::vector<int> ranks;
  for (const Record& rank : job.ranks) {
    if (accept(rank)) ranks.push_back(rank.rank());
  }
  return ranks;
}

// An error that came before any rank of its node was asked to stop.
const Record* first_to_fail(const Job& job) {
  RanksByNode asked = ranks_by_node(job, [](const Record& rank) { return rank.stop.time != 0; });
  const Record* first = nullptr;
  for (const Record& rank : job.ranks) {
    const Error* error = fatal_error(rank);
    if (error == nullptr) continue;
    const auto& peers = asked[rank.identity.node];
    const bool follows_stop = std::any_of(peers.begin(), peers.end(), [&](const Record* peer) {
      return follows_stop_request(*peer, error->time);
    });
    if (!follows_stop && (first == nullptr ||
                          (share_clock(rank, *first) && error->time < fatal_error(*first)->time))) {
      first = &rank;
    }
  }
  return first;
}

int64_t longest_wait(const Job& job) {
  int64_t longest = 0;
  for (const Record& rank : job.ranks) {
    const Operation* operation = open_operation(rank);
    if (operation == nullptr || operation->tag.kind == record::OperationKind::finalize) continue;
    // Work that later operations have overtaken held nothing up.
    const int64_t since = std::max(operation->start_time, rank.operations.back().start_time);
    const int64_t until = rank.stop.time != 0 ? rank.stop.time : last_seen_time(rank);
    longest = std::max(longest, until - since);
  }
  return longest;
}

Finding communication_failure(const Job& job, const Record& witness) {
  const auto failed =
      ranks_where(job, [](const Record& rank) { return fate_of(rank) == Fate::failed; });
  Finding finding{.kind = job.missing_ranks().empty() ? Kind::comm_error : Kind::incomplete,
                  .claim = fmt::format("communication failed on {}, and the cause is not known",
                                       name_ranks(failed)),
                  .witness = &witness,
                  .error = fatal_error(witness),
                  .operation = open_operation(witness)};
  if (finding.kind == Kind::comm_error) note_network(job, finding);
  return finding;
}

Finding stopped_job(const Job& job, const Limits& limits) {
  const auto asked = std::find_if(job.ranks.begin(), job.ranks.end(),
                                  [](const Record& rank) { return rank.stop.time != 0; });
  const bool was_asked = asked != job.ranks.end();
  const std::string_view signal = common::signal_name(was_asked ? asked->stop.signal : SIGKILL);
  const bool by_launcher = !was_asked || asked->stop.sender == asked->identity.launcher_pid;

  const int64_t wait = longest_wait(job);
  if (wait >= limits.stall_time) {
    return {.kind = Kind::incomplete,
            .claim = fmt::format(
                "the job was stopped by {} during a wait of {} s, whose cause is not known", signal,
                wait / common::kSecond)};
  }
  if (by_launcher && !job.missing_ranks().empty()) {
    return {.kind = Kind::incomplete,
            .claim = fmt::format(
                "the job was stopped by {}, perhaps because of a rank without a record", signal)};
  }
  Finding finding{.kind = Kind::interrupted,
                  .claim = fmt::format("the whole job was stopped by {}", signal)};
  if (wait >= 2 * common::kSecond) {
    finding.notes.push_back(
        fmt::format("by then, a rank had been waiting for {} s", wait / common::kSecond));
  }
  const auto unmarked = [](const Record& rank) { return fate_of(rank) == Fate::vanished; };
  const auto& observed = job.ranks.front().observed;
  if (std::all_of(job.ranks.begin(), job.ranks.end(), unmarked) &&
      job.ranks.front().identity.launcher == record::Launcher::hydra &&
      (observed.launcher_death_time == 0 || observed.launcher_death_time > observed.death_time)) {
    finding.kind = Kind::incomplete;
    finding.claim =
        "all ranks were killed at once, as MPICH's launcher also does when one of them dies";
    finding.notes.emplace_back(
        "to tell the two apart, set LD_PRELOAD for mpirun itself, or use ranktrace run");
  }
  return finding;
}

}  // namespace

void note_network(const Job& job, Finding& finding) {
  std::set<std::string_view> hosts;
  for (const Record& rank : job.ranks) hosts.insert(rank.host);
  if (hosts.size() < 2) return;
  finding.notes.push_back(
      fmt::format("all {} hosts gave their records, and no rank is late or gone; check the network "
                  "between them",
                  hosts.size()));
}

std::optional<Finding> find_unexplained(const Job& job, const Limits& limits) {
  if (const Record* witness = first_to_fail(job)) return communication_failure(job, *witness);
  if (has_failed_rank(job)) return stopped_job(job, limits);
  if (job.unreadable.empty() || job.missing_ranks().empty()) return std::nullopt;
  return Finding{.kind = Kind::incomplete,
                 .claim = "the readable records show no failure, but some cannot be read"};
}

}  // namespace ranktrace::analysis
