// torch's process groups, by the address of their C++ object. Python tells us their members.
#pragma once

#include "collectives/groups.h"

namespace ranktrace::collectives::torch {

// Starts a new default group, before init_process_group has made it.
void begin_world(int rank, int size);
Group* world();

struct ProcessGroupFacts {
  const void* address;
  std::string_view name;  // Equal on all members.
  std::string_view label;
  std::string_view cpu_back_end;  // Empty unless the group has another one for its GPUs.
  int own_rank;
  int size;
  bool is_world;
  int64_t time_limit_seconds;
};

// Without `members`, each records only its own place, and the analysis joins them.
void add_process_group(const ProcessGroupFacts& facts, const RankList& members);
void remove_process_group(const void* address);

// Each back end of a group runs its collectives in an order of its own, and so is a group here.
// Null for one that was made behind torch.distributed's back.
Group* find_process_group(const void* address, bool is_on_cpu);

}  // namespace ranktrace::collectives::torch
