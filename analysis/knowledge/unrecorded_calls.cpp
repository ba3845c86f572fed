#include "analysis/knowledge/unrecorded_calls.h"

#include <algorithm>
#include <cstring>

#include "common/text.h"

namespace ranktrace::analysis {
namespace {

bool is_driver(const NativeFrame& frame) {
  return frame.module && common::base_name(frame.module->path).starts_with("libcuda.so");
}

std::vector<NativeFrame> native_frames(const Job& job, const Snapshot* snapshot) {
  if (!job.unwind || snapshot == nullptr || !snapshot->machine_state) return {};
  return job.unwind(*snapshot->machine_state);
}

bool shows_driver(const MachineState& state) {
  constexpr size_t kBytesToSearch = 2048;
  if (!state.is_raw()) return std::ranges::any_of(state.frames, is_driver);
  // Below the stack pointer lie the return addresses of calls that have ended.
  const size_t first = std::min(state.stack_pointer - state.stack_address, state.stack.size());
  const size_t end = std::min(state.stack.size(), first + kBytesToSearch);
  for (size_t at = first; at + sizeof(uint64_t) <= end; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &state.stack[at], sizeof word);
    if (is_driver(state.frame_at(word, true))) return true;
  }
  return false;
}

}  // namespace

bool is_in_cuda_call(const Record& rank, const Snapshot* snapshot) {
  return !rank.gpu.devices.empty() && (rank.gpu.calls_under_way != 0 ||
                                       (snapshot != nullptr && snapshot->has(format::kInCudaCall)));
}

bool may_be_in_cuda_call(const Record& rank, const Snapshot* snapshot) {
  if (is_in_cuda_call(rank, snapshot)) return true;
  // A static CUDA runtime's calls are not seen.
  return !rank.gpu.devices.empty() && rank.gpu.launch_count == 0 &&
         (snapshot == nullptr || !snapshot->machine_state ||
          shows_driver(*snapshot->machine_state));
}

bool is_mpi_library(const NativeFrame& frame) {
  const std::string_view name = frame.module ? common::base_name(frame.module->path) : "";
  return name.starts_with("libmpi") || name.starts_with("libopen-");
}

bool is_inside_mpi(const Job& job, const Record& rank, const Snapshot* snapshot) {
  const bool uses_mpi = std::any_of(rank.groups.begin(), rank.groups.end(), [](const Group& group) {
    return group.runtime == Runtime::mpi;
  });
  return uses_mpi && std::ranges::any_of(native_frames(job, snapshot), is_mpi_library);
}

bool is_inside_driver(const Job& job, const Record& rank, const Snapshot* snapshot) {
  return !rank.gpu.devices.empty() && std::ranges::any_of(native_frames(job, snapshot), is_driver);
}

}  // namespace ranktrace::analysis
