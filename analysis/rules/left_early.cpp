#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"
#include "common/clock.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

struct Wait {
  const Record* rank;
  const Operation* operation;
};

// The ranks' open operations, by what they wait for.
struct OpenWaits {
  std::vector<std::vector<Wait>> by_collective;
  std::map<int, std::vector<Wait>> by_peer;
};

// Unless half of the group made the operation, it may as well be one too many.
bool has_quorum(const Job& job, const Wait& wait) {
  const Group* group = wait.rank->find_group(wait.operation->group);
  if (group == nullptr || group->has(record::format::kUnaligned)) return false;
  const std::vector<int> members = group->all_members();
  const auto joined = std::count_if(members.begin(), members.end(), [&](int member) {
    const Record* rank = job.find(member);
    return rank != nullptr && has_made(*rank, *wait.operation);
  });
  return joined * 2 >= group->size;
}

OpenWaits sort_waits(const Job& job, const std::vector<Wait>& waits) {
  OpenWaits sorted;
  std::map<std::tuple<uint64_t, Channel, uint64_t>, std::vector<Wait>> by_step;
  for (const Wait& wait : waits) {
    const Operation& operation = *wait.operation;
    if (operation.channel() > Channel::collective) {
      sorted.by_peer[global_peer(*wait.rank, operation)].push_back(wait);
    } else if (operation.tag.kind != OperationKind::new_group || ended_badly(*wait.rank)) {
      // Only the new members wait for each other in new_group, and we do not know them.
      by_step[{operation.group, operation.channel(), operation.sequence}].push_back(wait);
    }
  }
  for (auto& [step, alike] : by_step) {
    if (has_quorum(job, alike.front())) sorted.by_collective.push_back(std::move(alike));
  }
  return sorted;
}

// Whether the leaver's record shows fewer matching messages than the wait needs.
bool lacks_message(const Wait& wait, const Record& leaver) {
  const Operation& waiting = *wait.operation;
  const Group* group = wait.rank->find_group(waiting.group);
  if (group == nullptr || waiting.channel() != Channel::receive ||
      group->has(record::format::kLooseMessages) || group->has(record::format::kUnaligned))
    return false;
  for (auto at = leaver.operations.rbegin(); at != leaver.operations.rend(); ++at) {
    if (at->channel() == Channel::send && at->group == waiting.group &&
        global_peer(leaver, *at) == wait.rank->rank()) {
      return at->sequence != 0 && at->sequence < waiting.sequence;
    }
  }
  return leaver.operations.size() == leaver.operation_count;
}

// A message may still be on its way after its sender has left.
bool awaits_message(const Wait& wait, const Record& leaver, int64_t departure) {
  if (wait.operation->state == State::failed) return true;
  // A receive may be posted just in case, while the rank gets on with other work.
  const Operation& last = wait.rank->operations.back();
  if (&last != wait.operation && last.state != State::started) return false;
  if (lacks_message(wait, leaver)) return true;
  return ended_badly(*wait.rank) && share_clock(*wait.rank, leaver) &&
         last_seen_time(*wait.rank) - std::max(departure, wait.operation->start_time) >
             common::kSecond;
}

bool is_excused(const Wait& wait, const Record& leaver, int64_t departure) {
  const Operation& operation = *wait.operation;
  // A rank that gave up first was waiting for a slow peer, not for one that had left.
  const bool gave_up_first = operation.state == State::failed && share_clock(*wait.rank, leaver) &&
                             operation.end_time < departure;
  const bool is_in_next_world =
      may_come_back(leaver) && leaver.find_group(operation.group) == nullptr;
  return wait.rank == &leaver || gave_up_first || is_in_next_world;
}

template <typename Accept>
bool is_missed_in_collective(const OpenWaits& waits, const Record& leaver, int64_t departure,
                             Accept accept) {
  return std::any_of(
      waits.by_collective.begin(), waits.by_collective.end(), [&](const auto& alike) {
        const Wait& first = alike.front();
        return first.rank->find_group(first.operation->group)->includes(leaver.rank()) &&
               !has_made(leaver, *first.operation) &&
               std::any_of(alike.begin(), alike.end(), [&](const Wait& wait) {
                 return accept(wait) && !is_excused(wait, leaver, departure);
               });
      });
}

bool is_missed_in_message(const OpenWaits& waits, const Record& leaver, int64_t departure) {
  const auto found = waits.by_peer.find(leaver.rank());
  return found != waits.by_peer.end() &&
         std::any_of(found->second.begin(), found->second.end(), [&](const Wait& wait) {
           return !is_excused(wait, leaver, departure) && awaits_message(wait, leaver, departure);
         });
}

// MPI's launchers end the job at once for this, often before any peer has begun to wait.
bool skipped_finalize(const Record& rank, int64_t departure, const RanksByNode& failed) {
  const bool uses_mpi = std::any_of(rank.groups.begin(), rank.groups.end(), [](const auto& group) {
    return group.runtime == record::Runtime::mpi;
  });
  const auto peers = failed.find(rank.identity.node);
  if (!uses_mpi || rank.finalize_count != 0 || peers == failed.end() ||
      rank.identity.launcher == record::Launcher::torchrun) {
    return false;
  }
  return std::any_of(peers->second.begin(), peers->second.end(),
                     [&](const Record* peer) { return !follows_stop_request(*peer, departure); });
}

// The first thing that the rank did to leave: an exit may run clean-up, or follow it.
void add_exit_site(Finding& finding) {
  const Record& rank = *finding.witness;
  const Operation* last = last_operation(rank);
  const Operation* communication = last_communication(rank);
  const bool finalized = last != nullptr && last->tag.kind == OperationKind::finalize;
  finding.operation = finalized ? last : communication;
  const Error* request = rank.exit_request.get();
  const bool is_recent = request != nullptr &&
                         (communication == nullptr || request->position >= communication->number);
  if (is_recent && (!finalized || request->position < last->number)) finding.error = request;

  finding.claim = finalized && finding.error == nullptr
                      ? fmt::format("left early by {}", last->name)
                      : "exited early";
  if (rank.end.how == record::Ending::exit && (!finalized || finding.error != nullptr)) {
    finding.claim += fmt::format(" with status {}", rank.end.code);
  }
}

}  // namespace

std::optional<Finding> find_left_early(const Job& job) {
  if (has_finished(job)) return std::nullopt;
  std::vector<Wait> waits;
  std::vector<std::pair<const Record*, int64_t>> departures;
  for (const Record& rank : job.ranks) {
    if (const auto departure = free_departure(rank)) {
      departures.emplace_back(&rank, *departure);
    } else if (const Operation* operation = open_operation(rank)) {
      waits.push_back({&rank, operation});
    }
  }
  if (departures.empty()) return std::nullopt;

  const OpenWaits open = sort_waits(job, waits);
  const RanksByNode failed = ranks_by_node(job, ended_badly);
  const bool few_left = departures.size() * 2 <= static_cast<size_t>(job.world_size);
  Finding finding{.kind = Kind::exited};
  for (const auto& [rank, time] : departures) {
    if (!is_missed_in_collective(open, *rank, time, [](const Wait& /*any*/) { return true; }) &&
        !(few_left && is_missed_in_message(open, *rank, time)) &&
        !skipped_finalize(*rank, time, failed))
      continue;
    finding.culprits.push_back(rank->rank());
    if (finding.witness == nullptr ||
        (share_clock(*rank, *finding.witness) && time < finding.time)) {
      finding.witness = rank;
      finding.time = time;
    }
  }
  if (finding.witness == nullptr) return std::nullopt;
  add_exit_site(finding);
  finding.is_hang =
      is_missed_in_collective(open, *finding.witness, finding.time, [](const Wait& wait) {
        return wait.operation->state < State::completed &&
               last_seen_time(*wait.rank) - wait.operation->start_time >= kSettledTime;
      });
  if (skipped_finalize(*finding.witness, finding.time, failed)) {
    finding.notes.emplace_back("it never called MPI_Finalize");
  }
  return finding;
}

}  // namespace ranktrace::analysis
