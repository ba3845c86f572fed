// The thread's operations that NCCL has accepted and not yet put on their streams. An event that
// came before that would end too soon.
#pragma once

#include "collectives/nccl/abi.h"
#include "collectives/nccl/description.h"
#include "collectives/operation.h"
#include "cuda/completion.h"

namespace ranktrace::collectives::nccl {

struct Issued {
  Future future;
  Group* group;
  Comm comm;
  Stream stream;
  cuda::Context context;  // The communicator's.
  bool may_be_captured;   // False if the driver has said, for this call, that it is not.
  Contents contents;
};

void enter_group();
bool is_in_group();

// True if that was the outermost.
bool leave_group();

// Marks the place on the stream where the operation will start, unless a group delays its launch.
// `after_issue` takes the result, so that the driver is asked about the stream once.
std::optional<cuda::Track> before_issue(const Issued& issued);

// NCCL has returned `result` for the operation's call.
void after_issue(const Issued& issued, const std::optional<cuda::Track>& track, int result);

// Marks the start of the group's operations, if this end will launch them.
void before_group_end();

// For the outermost group. A simulated one launches nothing.
void end_issued_in_group(int result, bool is_simulated);

// The job's own poll of a non-blocking communicator has given `state`.
void end_issued_on(Comm comm, int state);

// The job goes on using a communicator, or ends it, without a poll on this thread. Only the stream
// that it now names is known to exist.
void overtake_issued_on(Comm comm, std::optional<Stream> live_stream);

// Follows the event that comes after an operation.
void note_end(uint64_t number, record::State state);

}  // namespace ranktrace::collectives::nccl
