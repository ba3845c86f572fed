// Communicators in the making. In a group, or without blocking, NCCL finishes one after its call
// has returned, and may write its handle only then.
#pragma once

#include "collectives/nccl/communicators.h"

namespace ranktrace::collectives::nccl {

struct Birth {
  Future future;
  Comm* where = nullptr;
  Comm parent = nullptr;
  Communicator communicator;
  bool yields_nothing = false;
  bool ends_later = false;  // ncclCommGrow returns success and a handle even if it does not block.
};

// Call it before NCCL overwrites `where`, which may still hold an earlier birth's handle.
void before_birth(Comm* where);
void after_birth(const Birth& birth, int result, bool in_group);

// The thread's outermost group has ended.
void end_births_in_group(int result);

// Take this before a poll: the answer says nothing about births that are launched meanwhile.
uint64_t births_launched();
void end_births_of(Comm polled, int state, uint64_t launched_before);

// For a communicator that the job uses, and that must therefore be ready.
Communicator ready_communicator(Comm comm);

// For one that the job gives up.
void drop_births_of(Comm comm);

}  // namespace ranktrace::collectives::nccl
