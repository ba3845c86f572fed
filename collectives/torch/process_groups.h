// torch's process groups, by the address of their C++ object. Python tells us their members.
#pragma once

#include "collectives/groups.h"

namespace ranktrace::collectives::torch {

// Starts a new default group, before init_process_group has made it.
void begin_world(int rank, int size);
Group* world();

void add_process_group(const void* address, std::string_view name, std::string_view label,
                       const RankList& members, bool is_world);
void remove_process_group(const void* address);

// Null for a group that was made behind torch.distributed's back.
Group* find_process_group(const void* address);

}  // namespace ranktrace::collectives::torch
