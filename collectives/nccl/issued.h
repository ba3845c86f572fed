// The thread's operations that NCCL has accepted and not yet put on their streams. An event that
// came before that would end too soon.
#pragma once

#include "collectives/nccl/abi.h"
#include "collectives/operation.h"

namespace ranktrace::collectives::nccl {

struct Issued {
  Future future;
  Group* group;
  Comm comm;
  Stream stream;
  cuda::Context context;  // The communicator's.
  bool may_be_captured;   // False if the driver has said, for this call, that it is not.
};

void enter_group();
bool is_in_group();

// True if that was the outermost.
bool leave_group();

// Times some collectives from when their stream gets to them, which shows a straggler.
void before_issue(const Issued& issued);

// NCCL has returned `result` for the operation's call.
void after_issue(const Issued& issued, int result);

// For the outermost group. A simulated one launches nothing.
void end_issued_in_group(int result, bool is_simulated);

// The job's own poll of a non-blocking communicator has given `state`.
void end_issued_on(Comm comm, int state);

// The job goes on using a communicator, or ends it, without a poll on this thread. Only the stream
// that it now names is known to exist.
void overtake_issued_on(Comm comm, std::optional<Stream> live_stream);

// Whether any thread's operation has gone into a CUDA graph.
bool has_captured_operations();

}  // namespace ranktrace::collectives::nccl
