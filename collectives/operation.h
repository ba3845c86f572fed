// Commits an operation to the record, before its real call.
#pragma once

#include <optional>

#include "collectives/future.h"
#include "plugin/stacks/call_site.h"

namespace ranktrace::collectives {

using record::format::Group;
using record::format::Tag;

struct Origin {
  record::Runtime runtime;
  const char* name;  // As the user knows it. The address must keep this text.
  plugin::Caller caller;
  std::optional<plugin::Ref> site;  // If it is known already, and this thread may not have it.
  uint32_t stream = 0;
  plugin::Ref part = 0;
  bool is_in_background = false;  // The thread works on until it waits for the operation.
};

// `group` is null if it is unknown. Once the site is known: no lock, allocation or system call.
Future begin_operation(const Origin& origin, Group* group, const Tag& tag);

// Commits one that a CUDA graph replays. `captured` has its name, tag, runtime and part.
Future begin_replayed(record::format::Operation captured, Group* group, Future parent);

// Takes a sequence number, as for an operation, and records nothing else.
void count_operation(Group& group, const Tag& tag);

// For an operation that its runtime dropped: the next one gets its sequence number.
void withdraw(Future future, Group* group);

// Withdraws a call that its runtime has rejected for its arguments, and fails it.
void refuse(Future future);

// A thread has asked in vain whether work or a message has come, or will be asking until `time`.
void note_poll(int64_t time);

// Also that of a non-blocking call which has not returned yet.
void fail_pending_work(const Group* group);

// `flags` are GroupFlags.
void mark_group(Group* group, uint8_t flags);

// The operation that the user's code called, of which this may be a part. Null once the ring has
// moved past it.
record::format::Operation* find_outermost(uint64_t number);

// To be changed in place. Null if it was not recorded, or the ring has moved past it.
inline record::format::Operation* find_operation(Future future) {
  const plugin::Session* session = plugin::current_session();
  return session == nullptr || future.number() == 0
             ? nullptr
             : session->writer.find_operation(future.number());
}

Future enclosing_operation();

// Until the next call on this thread, new operations are children of `parent`. Returns the old one.
Future enclose_in(Future parent);

}  // namespace ranktrace::collectives
