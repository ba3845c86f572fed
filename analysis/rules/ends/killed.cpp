
#include <algorithm>
#include <cstdlib>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {
namespace {

// Ctrl-C comes from the kernel and goes to all.
bool was_asked_by_outsider(const Record& rank) {
  const auto& stop = rank.stop;
  return stop.time != 0 && stop.sender != 0 && stop.sender != rank.identity.launcher_pid;
}

// When something other than its launcher ended the rank.
std::optional<int64_t> external_kill_time(const Record& rank, bool job_failed) {
  const Fate fate = fate_of(rank);
  if (fate == Fate::vanished) return rank.observed.death_time;
  // A rank may obey a lone SIGTERM with a clean exit, which fails the others all the same.
  const bool obeyed =
      fate == Fate::finished && job_failed && follows_stop_request(rank, last_seen_time(rank));
  if ((fate == Fate::stopped || obeyed) && was_asked_by_outsider(rank)) return rank.stop.time;
  return std::nullopt;
}

// torchrun may see a death, and stop the others, before the watcher has noted it. Its own SIGKILL
// comes 30 s after its SIGTERM, which the victim would have marked.
bool answers_death(const Record& peer, const Record& victim, int64_t blow) {
  const auto& stop = peer.stop;
  return victim.identity.launcher == record::Launcher::torchrun &&
         fate_of(victim) == Fate::vanished && stop.time != 0 &&
         stop.sender == peer.identity.launcher_pid && blow - stop.time < timing::kTorchrunLead;
}

// A rank takes a signal only when it next runs. One that is frozen, short of a core or deep in a
// driver takes it late, or is killed by its launcher first.
bool may_have_had_same_request(const Record& peer, const Record& victim) {
  if (fate_of(victim) == Fate::vanished || !share_clock(peer, victim)) return false;
  if (peer.stop.time == 0) return peer.had_unanswered_stop && fate_of(peer) != Fate::failed;
  const int64_t delay = peer.stop.time - victim.stop.time;
  if (peer.stop.sender == victim.stop.sender) return delay < timing::kSameStopRequest;
  // MPICH's launcher answers a death with SIGKILL. Any other signal is one that it passes on.
  return peer.identity.launcher == record::Launcher::hydra &&
         peer.stop.signal == victim.stop.signal && std::abs(delay) <= timing::kOneKill;
}

// Whether the peer lived on, or was only ended by a launcher that had seen the victim die.
bool outlived(const Record& peer, const Record& victim, int64_t blow) {
  if (!share_clock(peer, victim)) {
    const Fate fate = fate_of(peer);
    if (fate != Fate::stopped) return fate == Fate::failed || fate == Fate::running;
    // Had the launcher been ending the whole job, it would have asked the victim too.
    return fate_of(victim) == Fate::vanished && !was_asked_by_outsider(peer) &&
           (peer.stop.time == 0 || peer.stop.sender != 0);
  }
  const auto& stop = peer.stop;
  if (answers_death(peer, victim, blow)) return true;
  if (stop.time != 0 && stop.time <= blow && follows_stop_request(peer, blow)) return false;
  if (fate_of(peer) == Fate::vanished || was_asked_by_outsider(peer)) {
    return external_kill_time(peer, true).value_or(INT64_MAX) - blow > timing::kOneKill;
  }
  return stop.time == 0 || stop.sender != 0;
}

// With its launcher, the whole job is gone, unless other nodes have launchers that went on.
bool launcher_died_too(const Job& job, const Record& rank, int64_t blow) {
  const int64_t death = rank.observed.launcher_death_time;
  return death != 0 && death <= blow &&
         std::none_of(job.ranks.begin(), job.ranks.end(), [&](const Record& peer) {
           return !share_clock(peer, rank) && fate_of(peer) == Fate::failed;
         });
}

// Clocks cannot say which node was struck first. But a launcher that answers a death ends all ranks
// of a node, so the blow fell where some were spared. Null if that leaves several nodes in doubt.
const Record* first_struck(const Job& job, bool job_failed) {
  std::vector<const Record*> among_survivors;
  std::vector<const Record*> with_whole_node;
  for (const auto& [node, ranks] : ranks_by_node(job, [](const Record& /*any*/) { return true; })) {
    const Record* first = nullptr;
    size_t struck = 0;
    for (const Record* rank : ranks) {
      const auto blow = external_kill_time(*rank, job_failed);
      struck += blow ? 1 : 0;
      if (blow && (first == nullptr || blow < external_kill_time(*first, job_failed))) first = rank;
    }
    if (first != nullptr)
      (struck < ranks.size() ? among_survivors : with_whole_node).push_back(first);
  }
  if (!among_survivors.empty())
    return *std::min_element(among_survivors.begin(), among_survivors.end());
  return with_whole_node.size() == 1 ? with_whole_node.front() : nullptr;
}

}  // namespace

Outcome find_killed(const Evidence& evidence) {
  const Job& job = evidence.job;
  const bool job_failed = has_failed_rank(job);
  Finding finding{.kind = Kind::killed, .witness = first_struck(job, job_failed)};
  if (finding.witness == nullptr) return {};
  finding.time = external_kill_time(*finding.witness, job_failed).value_or(0);
  if (launcher_died_too(job, *finding.witness, finding.time)) return {};

  const Record& first = *finding.witness;
  size_t survivors = 0;
  size_t perhaps_struck = 0;
  for (const Record& rank : job.ranks) {
    const auto blow = external_kill_time(rank, job_failed);
    if (blow && share_clock(rank, first) && *blow - finding.time <= timing::kOneKill) {
      finding.culprits.push_back(rank.rank());
    } else if (may_have_had_same_request(rank, first)) {
      ++perhaps_struck;
    } else if (outlived(rank, first, finding.time)) {
      ++survivors;
    } else if (share_clock(rank, first)) {
      return {};  // The job was being stopped already.
    }
  }
  const bool vanished = fate_of(first) == Fate::vanished;
  // A launcher without the plugin leaves no mark when it answers the loss of another node.
  const auto is_spared = [&](const Record& rank) {
    return share_clock(rank, first) && !external_kill_time(rank, job_failed);
  };
  if (!job.silent_hosts.empty() && std::none_of(job.ranks.begin(), job.ranks.end(), is_spared))
    return {};
  // A signal for all reaches a few ranks through their launcher first.
  const size_t struck = finding.culprits.size() + perhaps_struck;
  if (vanished ? survivors == 0 && job.world_size > 1 : survivors < struck) return {};

  finding.operation = last_communication(first);
  finding.what = found::Killed{vanished};
  return Outcome::of(std::move(finding));
}

}  // namespace ranktrace::analysis
