// A message does not fit its receive. MPI says so itself; gloo aborts, and NCCL hangs.
#include <algorithm>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/agreement.h"
#include "analysis/rules/rules.h"
#include "report/words/words.h"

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
  if (sent == room || (!is_truncated && receive.runtime != record::Runtime::nccl))
    return std::nullopt;
  const std::string operation = name_operation(rank, receive);
  return Finding{.kind = Kind::mismatch,
                 .culprits = is_truncated ? std::vector{rank.rank()} : std::vector<int>(),
                 .claim = is_truncated ? "had too little room for the message in " + operation
                                       : "the two sides disagree on the size in " + operation,
                 .witness = &rank,
                 .time = receive.start_time,
                 .operation = &receive,
                 .sides = {{{rank.rank()}, describe_call(rank, receive), &rank, &receive},
                           {{sender->rank()}, describe_call(*sender, *send), sender, send}},
                 .disputed = &receive,
                 .is_proved = true};
}

}  // namespace

std::optional<Finding> find_message_mismatch(const Job& job) {
  constexpr int kMaxReceivesOfRank = 16;
  for (const Record& rank : job.ranks) {
    int checked = 0;
    for (const Operation& operation : rank.operations) {
      if (operation.runtime == record::Runtime::mpi || operation.channel() != Channel::receive ||
          !operation.is_open_or_failed())
        continue;
      if (auto finding = check(job, rank, operation)) return finding;
      if (++checked == kMaxReceivesOfRank) break;
    }
  }
  return std::nullopt;
}

}  // namespace ranktrace::analysis
