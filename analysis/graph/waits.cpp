#include "analysis/graph/waits.h"

#include <algorithm>
#include <map>

#include "analysis/graph/standing.h"
#include "analysis/knowledge/evidence.h"
#include "report/words/words.h"

namespace ranktrace::analysis {
namespace {

// Each wildcard receive may wait for its whole group. Past this many pairs, they are not followed.
constexpr int64_t kMaxWildcardPeers = 1 << 20;

bool receives(const Operation& operation) {
  return operation.channel() == Channel::receive || operation.tag.kind == OperationKind::probe;
}

class Builder {
 public:
  explicit Builder(const Job& job) : job_(job) {
    // One failure sets off the rest, so each node is looked at as it was at its first.
    for (const Record& rank : job.ranks) {
      const auto time = trouble_time(rank);
      if (!time) continue;
      int64_t& first = trouble_by_node_.try_emplace(rank.identity.node, *time).first->second;
      first = std::min(first, *time);
    }
  }

  Waits build() && {
    std::vector<std::vector<const Operation*>> awaited(job_.ranks.size());
    for (size_t index = 0; index < job_.ranks.size(); ++index) {
      const Record& rank = job_.ranks[index];
      waits_.standings.push_back(standing_at(rank, moment_of(rank), awaited[index]));
    }
    for (size_t index = 0; index < job_.ranks.size(); ++index) {
      add_needs(waits_.standings[index], awaited[index]);
    }
    return std::move(waits_);
  }

 private:
  [[nodiscard]] int64_t moment_of(const Record& rank) const {
    const auto found = trouble_by_node_.find(rank.identity.node);
    return found == trouble_by_node_.end() ? rank.copy_time : found->second;
  }

  [[nodiscard]] size_t index_of(const Record& rank) const { return &rank - job_.ranks.data(); }
  [[nodiscard]] bool is_stopped(const Record& rank) const {
    return waits_.standings[index_of(rank)].is_stopped;
  }

  // Of several requests, any may end the wait. One that lacks nobody is about to.
  void add_needs(Standing& standing, std::vector<const Operation*> awaited) {
    const bool are_requests =
        std::all_of(awaited.begin(), awaited.end(), [](const Operation* each) {
          return each->runtime == record::Runtime::mpi &&
                 (each->tag.flags & format::kNonBlocking) != 0;
        });
    // The send of an exchange may be over, unseen.
    if (!are_requests && awaited.size() == 2 && receives(*awaited.back()))
      std::swap(awaited[0], awaited[1]);
    for (const Operation* operation : awaited) {
      const size_t need = need_of(*standing.rank, *operation);
      const bool lacks_nobody = waits_.needs[need].ranks.empty();
      if (are_requests && lacks_nobody && standing.stance == Stance::blocked) {
        standing.has_one_thread = false;  // So that it proves nothing.
      }
      if (lacks_nobody && !waits_.needs[need].has_unknown_rank) continue;
      if (standing.needs.empty()) standing.operation = operation;
      standing.needs.push_back(need);
      if (!are_requests) return;
    }
  }

  size_t need_of(const Record& rank, const Operation& operation) {
    const Group* group = rank.find_group(operation.group);
    const bool is_shared = operation.channel() <= Channel::collective;
    if (is_shared && group != nullptr) {
      const auto [known, is_new] = shared_needs_.try_emplace(
          {operation.group, operation.channel(), operation.sequence}, waits_.needs.size());
      if (!is_new) return known->second;
    }
    Need need;
    if (group != nullptr && !group->has(format::kUnaligned) &&
        (operation.tag.flags & format::kLocal) == 0) {
      need = is_shared ? collective_need(*group, operation) : message_need(rank, *group, operation);
      need.group_size = is_shared ? group->size : 0;
    }
    waits_.needs.push_back(std::move(need));
    return waits_.needs.size() - 1;
  }

  [[nodiscard]] bool had_made(const Record& rank, const Operation& operation) const {
    if (!has_made(rank, operation)) return false;
    const int64_t moment = moment_of(rank);
    for (auto at = rank.operations.rbegin();
         at != rank.operations.rend() && at->start_time > moment; ++at) {
      if (has_same_number(*at, operation)) return false;
    }
    return true;
  }

  [[nodiscard]] Need collective_need(const Group& group, const Operation& operation) const {
    // Only the new members meet in torch's new_group, and the record does not list them.
    const bool is_vague = operation.tag.kind == OperationKind::new_group;
    Need need{.is_met_by_any = !synchronizes(operation, group), .is_vague = is_vague};
    for (const int member : group.all_members()) {
      const Record* rank = job_.find(member);
      if (rank == nullptr || rank->dropped.groups != 0) {
        need.has_unknown_rank = true;
      } else if (!had_made(*rank, operation) ||
                 (is_stopped(*rank) && !has_completed(*rank, operation))) {
        need.ranks.push_back(index_of(*rank));
      }
    }
    return need;
  }

  // Counts prove nothing where tags may be out of order, but an open call on the other side does.
  [[nodiscard]] bool may_match(const Record& rank, const Operation& own, const Record& peer) const {
    const int64_t moment = moment_of(peer);
    const bool is_remote = !share_clock(rank, peer) && own.sequence != 0;
    return !is_stopped(peer) &&
           std::any_of(peer.operations.begin(), peer.operations.end(), [&](const Operation& other) {
             const bool is_counterpart =
                 receives(own) ? other.channel() == Channel::send : receives(other);
             if (!is_counterpart || other.group != own.group) return false;
             const bool is_buffered = other.name.ends_with("send") &&
                                      other.name.find_first_of("Bb") != std::string::npos;
             // Another node's record may be the later one, and a link may be down.
             const bool is_done_elsewhere = is_remote && other.sequence >= own.sequence;
             const bool is_in_flight = is_open_at(other, moment) || is_buffered ||
                                       other.state >= record::State::untracked || is_done_elsewhere;
             return is_in_flight &&
                    (other.tag.peer == format::kAnyPeer ||
                     global_peer(peer, other) == rank.rank()) &&
                    (other.tag.message_tag == own.tag.message_tag ||
                     std::min(other.tag.message_tag, own.tag.message_tag) < 0);
           });
  }

  [[nodiscard]] Need message_need(const Record& rank, const Group& group,
                                  const Operation& operation) {
    const bool is_wildcard = operation.tag.peer == format::kAnyPeer;
    if (is_wildcard && (wildcard_peers_ += group.size) > kMaxWildcardPeers) return {};
    // The profiler plugin is not told of every message's end.
    if (operation.runtime == record::Runtime::nccl && group.has(format::kLooseMessages)) return {};
    Need need{.is_met_by_any = true, .is_vague = is_wildcard};
    for (const int member :
         is_wildcard ? group.all_members() : std::vector{global_peer(rank, operation)}) {
      const Record* peer = job_.find(member);
      if (peer == nullptr) {
        need.has_unknown_rank = true;
      } else if (may_match(rank, operation, *peer)) {
        return {};
      } else if (peer != &rank || !is_wildcard) {
        need.ranks.push_back(index_of(*peer));
      }
    }
    return need;
  }

  const Job& job_;
  Waits waits_;
  int64_t wildcard_peers_ = 0;
  std::map<uint64_t, int64_t> trouble_by_node_;
  std::map<std::tuple<uint64_t, Channel, uint64_t>, size_t> shared_needs_;
};

}  // namespace

bool Standing::is_held_up() const {
  if (stance != Stance::pending) return stance == Stance::blocked;
  const bool is_on_gpu = operation->runtime != record::Runtime::mpi &&
                         (operation->tag.flags & format::kNonBlocking) != 0;
  return is_on_gpu || has_timed_out;
}

std::vector<int> Waits::ranks_at(const std::vector<size_t>& indices) const {
  std::vector<int> ranks;
  ranks.reserve(indices.size());
  for (const size_t index : indices) ranks.push_back(standings[index].rank->rank());
  return ranks;
}

std::vector<int> Waits::awaited_by(const Standing& standing) const {
  std::vector<int> ranks;
  for (const size_t need : standing.needs) {
    for (const size_t index : needs[need].ranks) ranks.push_back(standings[index].rank->rank());
  }
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

Waits find_waits(const Job& job) { return Builder(job).build(); }

}  // namespace ranktrace::analysis
