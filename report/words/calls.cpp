#include "report/words/calls.h"

#include <fmt/format.h>

#include "analysis/knowledge/evidence.h"
#include "analysis/rules/lapses/lapses.h"
#include "report/words/words.h"

namespace ranktrace::report {

namespace found = analysis::found;
using analysis::Call;

namespace {

using Aspect = found::MessageMismatch::In;

std::string own_operation(const Finding& finding) {
  return name_operation(*finding.witness, *finding.operation);
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// What one end of a message has said of it.
std::string name_aspect(Aspect aspect, const Call& end) {
  const format::Tag& tag = end.operation->tag;
  if (aspect == Aspect::tag) return fmt::format("tag {}", tag.message_tag);
  if (aspect == Aspect::group) return "a message on " + name_group(*end.rank, end.operation->group);
  return describe_buffer(tag.kind == record::OperationKind::send ? tag.send : tag.receive);
}

std::string describe_remark(record::RemarkKind kind, std::string_view call) {
  using record::RemarkKind;
  switch (kind) {
    case RemarkKind::access_outside_epoch:
      return fmt::format("called {} before any fence, lock or start on its window", call);
    case RemarkKind::access_without_fence:
      return fmt::format("freed a window with no fence after its {}", call);
    case RemarkKind::epoch_left_open:
      return fmt::format("called {} while it held a lock or had an epoch open", call);
    case RemarkKind::overlapping_receive:
      return fmt::format("gave {} memory that an unfinished receive was using", call);
    case RemarkKind::freed_receive:
      return fmt::format("freed the request of {} without waiting for its message", call);
    case RemarkKind::unfreed_request: return fmt::format("never freed the request of {}", call);
    case RemarkKind::open_collective:
    case RemarkKind::open_request: break;
  }
  return fmt::format("never completed the request of {}", call);
}

std::string describe_lapse(const analysis::Lapse& lapse) {
  const auto* object = std::get_if<record::Object>(&lapse.what);
  const std::string what =
      object != nullptr ? fmt::format("never {} the {} from {}",
                                      *object == record::Object::file ? "closed" : "freed",
                                      name_of(*object), lapse.call)
                        : describe_remark(std::get<record::RemarkKind>(lapse.what), lapse.call);
  const std::string times =
      lapse.count > lapse.ranks.size() ? fmt::format(", {} times in all", lapse.count) : "";
  return fmt::format("{} {}{}", name_ranks(lapse.ranks), what, times);
}

}  // namespace

std::vector<PlacedNote> describe_lapses(const Job& job) {
  constexpr size_t kMaxLapses = 8;
  std::vector<PlacedNote> notes;
  if (!has_finished(job)) return notes;
  for (const analysis::Lapse& lapse : find_lapses(job)) {
    if (notes.size() < kMaxLapses)
      notes.insert(notes.begin(), {describe_lapse(lapse), lapse.rank, lapse.site});
  }
  if (const auto cycle = find_buffered_cycle(job)) {
    const auto& [rank, send] = cycle->send;
    notes.push_back({fmt::format("only buffering saved {} from a deadlock: a longer message would "
                                 "hold {} in {}",
                                 name_ranks(cycle->ranks), name_rank(rank->rank()),
                                 name_operation(*rank, *send)),
                     rank, send->site.get()});
  }
  return notes;
}

Claim claim_of(const Job& /*job*/, const Finding& finding, const found::UnevenTotals& what) {
  return {fmt::format("the ranks send {} bytes and expect {}, with no single culprit, in {}",
                      what.sent, what.room, name_operation(*finding.witness, *finding.operation))};
}

Claim claim_of(const Job& /*job*/, const Finding& finding, const found::UnevenBlocks& what) {
  const std::string bytes = fmt::format("{} {}", count_of(std::abs(what.excess), "byte"),
                                        what.excess > 0 ? "more" : "less");
  const std::string sender = name_rank(what.sender);
  const std::string receiver = name_rank(what.receiver);
  std::string text;
  if (what.sender < 0) {
    text = what.excess == 0 ? "the ranks' counts add up, but not block by block"
                            : fmt::format("the ranks send {} than they expect", bytes);
  } else if (what.sender == what.receiver) {
    text = fmt::format("{} sends itself {} than it expects", sender, bytes);
  } else if (finding.operation->tag.kind == record::OperationKind::all_to_all) {
    text = fmt::format("{} and {} send each other {} than they expect", sender, receiver, bytes);
  } else {
    text = fmt::format("{} sends {} than {} expects", sender, bytes, receiver);
  }
  return {fmt::format("{}, with no single culprit, in {}", text, own_operation(finding))};
}

Claim claim_of(const Job& /*job*/, const Finding& finding, const found::UnfittingSides& what) {
  const format::Tag& tag = finding.operation->tag;
  return {fmt::format("gave {} two sides that do not fit in {}", own_operation(finding),
                      what.is_in_type ? "type" : "size"),
          {fmt::format("it transfers {} into {}", describe_buffer(tag.send),
                       describe_buffer(tag.receive))},
          true};
}

Claim claim_of(const Job& /*job*/, const Finding& finding, const found::MessageMismatch& what) {
  const std::string operation = own_operation(finding);
  if (what.aspect == Aspect::room) {
    return {(finding.culprits.empty() ? "the two sides disagree on the size in "
                                      : "had too little room for the message in ") +
            operation};
  }
  Claim claim;
  if (what.count > 1)
    claim.notes.push_back(fmt::format("the records show {} such messages", what.count));
  const std::string sender = name_rank(what.send.rank->rank());
  if (what.aspect == Aspect::no_receive) {
    claim.text = fmt::format("no receive took the message with tag {} that {} sent by {}",
                             what.send.operation->tag.message_tag, sender, operation);
    return claim;
  }
  const std::string receiver = name_rank(what.receive.rank->rank());
  const std::string sent = name_aspect(what.aspect, what.send);
  const std::string expected = name_aspect(what.aspect, what.receive);
  if (finding.culprits.empty()) {
    claim.text = fmt::format("{} sent {} and {} expected {}, with no single culprit, in {}", sender,
                             sent, receiver, expected, operation);
  } else if (finding.operation == what.send.operation) {
    claim.text =
        fmt::format("sent {} where {} expected {}, in {}", sent, receiver, expected, operation);
  } else {
    claim.text =
        fmt::format("expected {} where {} sent {}, in {}", expected, sender, sent, operation);
  }
  if (what.aspect == Aspect::size)
    claim.notes.emplace_back(
        "the rest of the buffer kept its old contents; send the size first, or pad");
  if (!finding.culprits.empty() && !finding.is_proved() && what.aspect == Aspect::tag)
    claim.notes.emplace_back("this is only likely, since either side may have the wrong tag");
  return claim;
}

Claim claim_of(const Job& /*job*/, const Finding& finding, const found::Misuse& what) {
  return {.text = describe_remark(what.kind, finding.operation->name), .ends_in_aside = true};
}

Claim claim_of(const Job& /*job*/, const Finding& finding, const found::BeyondWindow& what) {
  return {fmt::format("reached bytes {} to {} of a window of {} in {}", what.first, what.end - 1,
                      count_of(what.size, "byte"), own_operation(finding))};
}

Claim claim_of(const Job& /*job*/, const Finding& /*finding*/, const found::Exhaustion& what) {
  const std::string_view object = what.object ? name_of(*what.object) : "request";
  return {.text = fmt::format("ran out of {}s: {} were never {}", object, what.count,
                              what.object ? "freed" : "completed"),
          .notes = {"the call that failed only came last"},
          .before_call = ", most of them from "};
}

Claim claim_of(const Job& /*job*/, const Finding& finding, const found::Deadlock& what) {
  const Record& rank = *finding.witness;
  const std::string operation = name_operation(rank, *what.awaited);
  Claim claim{finding.culprits.empty()
                  ? fmt::format("a cycle of waits, with no single culprit, holds {} in {}",
                                name_rank(rank.rank()), operation)
              : what.is_symmetric ? "deadlocked, each waiting for another, in " + what.awaited->name
                                  : "caused a deadlock by waiting in " + operation};
  if (what.holds_lock) {
    claim.notes.push_back(fmt::format(
        "{} waits there with a lock from MPI_Win_lock or MPI_Win_lock_all that another rank needs",
        name_rank(rank.rank())));
  }
  if (!what.suspects.empty()) {
    claim.notes.push_back(fmt::format(
        "any one of {} may have skipped a call, added one or made two in the wrong order",
        name_ranks(what.suspects)));
  }
  for (const Call& send : what.sends_with_other_tag) {
    claim.notes.push_back(fmt::format("{} did send to {}, but with tag {}",
                                      name_rank(send.rank->rank()), name_rank(rank.rank()),
                                      send.operation->tag.message_tag));
  }
  if (!finding.is_proved() && !what.has_timed_out) {
    claim.notes.emplace_back(
        "this is not proved: another thread, a timeout, or work that the records do not show "
        "could "
        "end it");
  }
  return claim;
}

}  // namespace ranktrace::report
