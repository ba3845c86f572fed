// The phrases that findings and reports share.
#pragma once

#include <span>
#include <string>

#include "report/names.h"

namespace ranktrace::report {

// "rank 3" or "ranks 0-2,4-7", from sorted ranks. Long lists end in a count.
std::string name_ranks(std::span<const int> ranks);
inline std::string name_rank(int rank) { return name_ranks({&rank, 1}); }

// "host gpu-07 (ranks 48-55)". Long lists end in a count.
std::string name_hosts(std::span<const analysis::SilentHost> hosts);

// "default", "MPI_COMM_WORLD", or a made-up name with the members. Empty if it is unknown.
std::string name_group(const Record& rank, uint64_t group);

// "all_reduce" or "MPI_Recv".
std::string name_call(const Operation& operation);

// "all_reduce #42", with the group unless it is the world; "MPI_Recv from rank 1".
std::string name_operation(const Record& rank, const Operation& operation);

// "step 4,812".
std::string name_step(int64_t step);

// "float32"; "24-byte element" for a derived type.
std::string name_element(const record::format::Buffer& buffer);

// "64 x float32", with the storage unless it is present. Empty for a side that is not used.
std::string describe_buffer(const record::format::Buffer& buffer);

// "its send buffer has no storage for 64 x float32".
std::string describe_missing_storage(const Operation& operation);

// "cudaErrorIllegalAddress".
std::string name_cuda_error(int code);

// "ncclSystemError".
std::string name_nccl_result(int code);

// For a failed CUDA or NCCL call: "cudaErrorMemoryAllocation in cudaMalloc".
std::string name_failure(const Error& call);

}  // namespace ranktrace::report
