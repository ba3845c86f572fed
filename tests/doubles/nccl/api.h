// Part of the NCCL test double: NVIDIA's declarations and the test hooks, which the shared library
// exports and the archive hides.
#pragma once

#ifdef NCCL_DOUBLE_SHARED
#pragma GCC visibility push(default)
#endif

#include <nccl.h>

#include "nccl_hooks.h"

// From nccl_device/host.h, whose structures the double does not read.
// NOLINTBEGIN(readability-identifier-naming)
struct ncclDevComm;
struct ncclDevCommRequirements;
// NOLINTEND(readability-identifier-naming)
extern "C" {
ncclResult_t ncclDevCommCreate(ncclComm_t comm, const ncclDevCommRequirements* requirements,
                               ncclDevComm* made);
ncclResult_t ncclDevCommDestroy(ncclComm_t comm, const ncclDevComm* device_comm);
}

#ifdef NCCL_DOUBLE_SHARED
#pragma GCC visibility pop
#endif
