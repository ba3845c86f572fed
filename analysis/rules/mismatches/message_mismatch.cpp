// A message does not fit its receive. MPI says so itself; gloo aborts, and NCCL hangs.
#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/mismatches/agreement.h"
#include "analysis/rules/rules.h"

namespace ranktrace::analysis {
namespace {

// With one tag on a route, the nth send meets the nth receive.
const Operation* send_for(const Record& rank, const Operation& receive, const Record& sender) {
  const auto has_other_tag = [&](const Operation& other) {
    return other.group == receive.group && other.tag.message_tag != receive.tag.message_tag;
  };
  const Operation* found = nullptr;
  for (const Operation& send : sender.operations) {
    if (send.channel() != Channel::send || send.group != receive.group ||
        global_peer(sender, send) != rank.rank())
      continue;
    if (has_other_tag(send)) return nullptr;
    if (send.sequence == receive.sequence) found = &send;
  }
  const bool is_mixed =
      std::any_of(rank.operations.begin(), rank.operations.end(), [&](const Operation& other) {
        return other.channel() == Channel::receive && other.tag.peer == receive.tag.peer &&
               has_other_tag(other);
      });
  return is_mixed ? nullptr : found;
}

std::optional<Finding> check(const Job& job, const Record& rank, const Operation& receive) {
  const Group* group = rank.find_group(receive.group);
  const Record* sender = job.find(global_peer(rank, receive));
  if (sender == nullptr || group->has(format::kLooseMessages) || group->has(format::kUnaligned))
    return std::nullopt;
  const Operation* send = send_for(rank, receive, *sender);
  const auto room = bytes_of(receive.tag.receive);
  const auto sent = send == nullptr ? std::nullopt : bytes_of(send->tag.send);
  if (!room || !sent) return std::nullopt;
  const bool is_truncated = sent > room;
  if (sent == room || (!is_truncated && receive.runtime != Runtime::nccl)) return std::nullopt;
  return Finding{.what = found::MessageMismatch{},
                 .kind = Kind::mismatch,
                 .culprits = is_truncated ? std::vector{rank.rank()} : std::vector<int>(),
                 .witness = &rank,
                 .time = receive.start_time,
                 .operation = &receive,
                 .sides = {{{rank.rank()}, {&rank, &receive}}, {{sender->rank()}, {sender, send}}},
                 .disputed = &receive,
                 .certainty = Certainty::proved};
}

}  // namespace

Outcome find_message_mismatch(const Evidence& evidence) {
  const Job& job = evidence.job;
  constexpr int kMaxReceivesOfRank = 16;
  for (const Record& rank : job.ranks) {
    int checked = 0;
    for (const Operation& operation : rank.operations) {
      if (operation.runtime == Runtime::mpi || operation.channel() != Channel::receive ||
          !operation.is_open_or_failed())
        continue;
      if (auto finding = check(job, rank, operation)) return Outcome::of(std::move(*finding));
      if (++checked == kMaxReceivesOfRank) break;
    }
  }
  return {};
}

}  // namespace ranktrace::analysis
