// Part of the NCCL test double: the network that SIMULATED_GPU_NETWORK describes. Unset, there is
// none, and a lost peer goes unnoticed, as on NVLink. Kernels are counted from 1 in each process.
//
//   up        A rank that waits for a peer which has aborted or died gets ncclRemoteError.
//   RANK:N    As above, and that rank of the job gets ncclSystemError in its Nth kernel.
//   silent:N  From the Nth on, every kernel starts and moves nothing. No error is ever reported.
#pragma once

namespace nccl_double {

enum class Link { works, breaks, is_silent };

bool network_reports_lost_peers();
Link link_of_next_kernel();

}  // namespace nccl_double
