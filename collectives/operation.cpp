#include "collectives/operation.h"

#include <utility>

#include "common/hash.h"
#include "plugin/failures/failure.h"
#include "plugin/identity/process_facts.h"
#include "plugin/monitor.h"
#include "plugin/quick_clock.h"
#include "plugin/stacks/snapshots.h"
#include "record/agreement.h"

namespace ranktrace::collectives {
namespace {

using record::Channel;
using record::shared;

thread_local Future enclosing;

template <typename Digest>
void add_to(Digest& digest, uint64_t term) {
  shared(digest).store(static_cast<Digest>(shared(digest).load(std::memory_order_relaxed) + term),
                       std::memory_order_relaxed);
}

// A group's digests are sums, so that a refused call can be taken out again, with a `sign` of -1.
void add_to_digests(Group& group, uint64_t sequence, const Tag& tag, int64_t sign) {
  const uint64_t form =
      group.runtime == record::Runtime::mpi ? tag.flags & record::format::kNonBlocking : 0;
  const uint64_t call = form << 48 | uint64_t{static_cast<uint32_t>(tag.peer)} << 16 |
                        static_cast<uint64_t>(tag.kind) << 8 | static_cast<uint64_t>(tag.reduction);
  const uint64_t term = common::mix(sequence, call);
  add_to(group.digest, sign * term);
  const record::Comparable size = record::comparable_size(tag, group.size);
  const record::Comparable type = record::comparable_type(tag, group.runtime);
  const uint64_t arguments = size.value_or(0) << 16 ^ type.value_or(0);
  add_to(group.argument_digest, sign * ((term | 1U) * arguments >> 32));
  if (!size || !type) add_to(group.omission_digest, sign * (term >> (size ? 8 : type ? 16 : 24)));
}

// One word counts a route's messages in its low bits, and sums a hash of their tags in the rest.
constexpr int kMessageCountBits = 40;
constexpr uint64_t kMessageCountMask = (uint64_t{1} << kMessageCountBits) - 1;

uint64_t term_of_message(const Tag& tag) {
  return (common::mix(0, static_cast<uint64_t>(tag.message_tag)) & ~kMessageCountMask) + 1;
}

struct Numbering {
  uint64_t sequence = 0;
  uint32_t earlier_tags = 0;
};

uint64_t* message_count(plugin::Session& session, const Group& group, const Tag& tag) {
  const uint64_t route =
      uint64_t{static_cast<uint32_t>(tag.peer)} << 8 | static_cast<uint64_t>(tag.kind);
  return session.counters.claim(common::mix(group.id, route));
}

uint64_t next_collective(Group& group, const Tag& tag) {
  const uint64_t sequence = shared(group.collectives).fetch_add(1) + 1;
  add_to_digests(group, sequence, tag, 1);
  return sequence;
}

Numbering next_message(plugin::Session& session, Group& group, const Tag& tag) {
  uint64_t* count = message_count(session, group, tag);
  if (count == nullptr || tag.peer == record::format::kAnyPeer) {
    shared(group.flags).fetch_or(record::format::kLooseMessages);
  }
  if (count == nullptr) return {};
  const uint64_t before = shared(*count).fetch_add(term_of_message(tag));
  return {(before & kMessageCountMask) + 1,
          static_cast<uint32_t>(before >> kMessageCountBits) << 1 | 1U};
}

Numbering next_sequence(plugin::Session& session, Group& group, const Tag& tag) {
  switch (tag.channel()) {
    case Channel::collective: return {next_collective(group, tag)};
    case Channel::setup: return {shared(group.setups).fetch_add(1) + 1};
    case Channel::send:
    case Channel::receive: return next_message(session, group, tag);
    case Channel::none: break;
  }
  return record::is_epoch_step(tag.kind) ? next_message(session, group, tag) : Numbering{};
}

}  // namespace

Future begin_operation(const Origin& origin, Group* group, const Tag& tag) {
  plugin::Session* session = plugin::current_session();
  if (session == nullptr) return {};
  const auto add_name = [&] {
    return session->intern_text(origin.name, record::Priority::routine);
  };

  const plugin::Ref name = session->interned.intern(common::mix(5, origin.name), add_name);
  const plugin::Ref site = origin.site ? *origin.site : plugin::call_site(*session, origin.caller);
  const plugin::Ref handling = plugin::handled_exception(*session);
  const pid_t thread = plugin::thread_id();
  if (!origin.site) plugin::note_operating_thread();
  if (tag.kind == record::OperationKind::init) plugin::start_monitor();
  const Numbering numbering = group == nullptr ? Numbering{} : next_sequence(*session, *group, tag);
  const uint64_t launches =
      shared(session->header().gpu.launch_count).load(std::memory_order_relaxed);
  record::format::Pace& pace = session->header().pace;
  const auto in_brief = [](int64_t& total) {
    return static_cast<uint32_t>(shared(total).load(std::memory_order_relaxed) >> 10);
  };
  const record::format::Operation operation{
      .group = group == nullptr ? 0 : group->id,
      .sequence = numbering.sequence,
      .start_time = plugin::quick_clock.now(),
      .tag = tag,
      .name = name,
      .site = site,
      .handling = handling,
      .thread = thread,
      .runtime = origin.runtime,
      .stream = origin.stream,
      .launches = static_cast<uint32_t>(launches),
      .part = origin.part,
      .earlier_tags = numbering.earlier_tags,
      .busy_time = origin.is_in_background ? record::format::kNeverAwaited : 0,
      .collecting = in_brief(pace.collecting),
      .loading = in_brief(pace.loading)};
  const Future future(session->writer.add_operation(operation, enclosing.number()));

  // Either may hang the job without any error, so the watcher starts to look.
  if (tag.kind == record::OperationKind::finalize)
    shared(session->header().finalize_count).fetch_add(1);
  if (tag.lacks_storage()) shared(session->header().missing_storage_count).fetch_add(1);
  return future;
}

Future begin_replayed(record::format::Operation captured, Group* group, Future parent) {
  plugin::Session& session = *plugin::current_session();
  captured.group = group == nullptr ? 0 : group->id;
  captured.sequence = group == nullptr ? 0 : next_sequence(session, *group, captured.tag).sequence;
  return Future(session.writer.add_operation(captured, parent.number()));
}

void count_operation(Group& group, const Tag& tag) {
  next_sequence(*plugin::current_session(), group, tag);
}

void withdraw(Future future, Group* group) {
  plugin::Session* session = plugin::current_session();
  if (session == nullptr || group == nullptr || future.number() == 0) return;
  record::format::Operation* operation = session->writer.find_operation(future.number());
  if (operation == nullptr) return mark_group(group, record::format::kUnaligned);
  if (operation->sequence == 0) return;
  Tag& tag = operation->tag;
  if (tag.channel() == Channel::collective) {
    shared(group->collectives).fetch_sub(1);
    add_to_digests(*group, operation->sequence, tag, -1);
  } else if (tag.channel() == Channel::setup) {
    shared(group->setups).fetch_sub(1);
  } else {
    shared(*message_count(*session, *group, tag)).fetch_sub(term_of_message(tag));
  }
  tag.flags |= record::format::kLocal;
  operation->sequence = 0;
}

void refuse(Future future) {
  const plugin::Session* session = plugin::current_session();
  if (session == nullptr || future.number() == 0) return;
  if (const auto* operation = session->writer.find_operation(future.number()))
    withdraw(future, session->writer.find_group(operation->group));
  future.finish(false);
}

void note_poll(int64_t time) {
  if (const plugin::Session* session = plugin::current_session())
    shared(session->header().tally.poll_time).store(time, std::memory_order_relaxed);
}

void fail_pending_work(const Group* group) {
  const plugin::Session* session = plugin::current_session();
  if (session == nullptr || group == nullptr) return;
  for (record::format::Operation& operation : session->writer.operations()) {
    if (operation.group != group->id) continue;
    const bool is_non_blocking = (operation.tag.flags & record::format::kNonBlocking) != 0;
    if (is_non_blocking || shared(operation.state).load() == record::State::posted) {
      Future(shared(operation.number).load()).finish(false);
    }
  }
}

void mark_group(Group* group, uint8_t flags) {
  if (group != nullptr) shared(group->flags).fetch_or(flags);
}

record::format::Operation* find_outermost(uint64_t number) {
  const record::Writer& writer = plugin::current_session()->writer;
  record::format::Operation* operation = writer.find_operation(number);
  while (operation != nullptr && operation->parent_distance != 0)
    operation = writer.find_operation(number -= operation->parent_distance);
  return operation;
}

Future enclosing_operation() { return enclosing; }

Future enclose_in(Future parent) { return std::exchange(enclosing, parent); }

}  // namespace ranktrace::collectives
