// Test double of libcuda: modules and launches. No kernel runs; its name says what it would have
// done.
#include <array>
#include <chrono>
#include <cstring>
#include <span>

#include "common/numbers.h"
#include "core.h"
#include "cuda/value_kernel.h"
#include "simulated.h"

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these types.
struct CUmod_st {};
struct CUfunc_st {
  std::string name;
};
// NOLINTEND(readability-identifier-naming)

namespace gpu {
namespace {

constexpr std::chrono::milliseconds kSlowKernelTime(200);
constexpr std::chrono::milliseconds kTimeToFault(200);

void run_for(std::chrono::nanoseconds duration) {
  run_unlocked([&] { std::this_thread::sleep_for(duration); });
}

Task slow_kernel(std::chrono::nanoseconds duration) {
  return [duration](CUcontext) { run_for(duration); };
}

Task faulty_kernel(int xid) {
  return [xid](CUcontext context) { run_faulty_kernel(context, xid); };
}

// torch.cuda._sleep(cycles): a cycle takes a nanosecond, and a negative number is an Xid.
Task sleep_kernel(void** arguments) {
  const int64_t cycles = *static_cast<const int64_t*>(arguments[0]);
  if (cycles < 0) return faulty_kernel(static_cast<int>(-cycles));
  return slow_kernel(std::chrono::nanoseconds(cycles));
}

// Stands for cuda/value_kernel.h, by the same arguments. The first block does all the work.
Task value_kernel(void** arguments, unsigned blocks) {
  std::array<uint64_t, 7> given{};
  for (size_t index = 0; index < given.size(); ++index)
    given[index] = *static_cast<uint64_t*>(arguments[index]);
  return [given, blocks](CUcontext context) {
    const auto [data, bytes, stride, signs, to_bad, to_nan, cells_address] = given;
    const auto* start = reinterpret_cast<const char*>(data);
    if (allocation_id(start) == 0 || allocation_id(start + bytes - 1) == 0)
      return run_faulty_kernel(context, kXidPageFault);
    ranktrace::common::Scan scan;
    for (uint64_t index = 0; index * 8 < bytes; index += stride) {
      uint64_t word = 0;
      std::memcpy(&word, on_host(start) + index * 8, std::min<uint64_t>(8, bytes - index * 8));
      scan.add(index, word, {signs, to_bad, to_nan});
    }
    for (auto& cell : std::span(reinterpret_cast<ranktrace::cuda::Cell*>(cells_address), blocks)) {
      cell.digest = scan.digest();
      std::atomic_ref(cell.outcome).store(scan.first_bad_word << 2 | (scan.has_nan ? 3U : 1U));
      scan = {};
    }
  };
}

Task task_of(const std::string& name, void** arguments, unsigned blocks) {
  const auto says = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (name == ranktrace::cuda::kValueKernelName) return value_kernel(arguments, blocks);
  if (is_nccl_kernel(name)) return nccl_kernel(arguments);
  // Some of torch's own kernels have the words below in their names.
  if (says("_ZN2at")) return says("11spin_kernelE") ? sleep_kernel(arguments) : Task{};
  if (says("illegal")) return faulty_kernel(kXidPageFault);
  if (says("assert")) return faulty_kernel(kXidAssertion);
  return says("slow") ? slow_kernel(kSlowKernelTime) : Task{};
}

void launch(CUfunction function, CUstream handle, void** arguments, unsigned blocks = 1) {
  CUstream stream = find_stream(handle);
  require(function, CUDA_ERROR_INVALID_HANDLE, "the function is null");
  require(stream->context == current_context(), CUDA_ERROR_INVALID_HANDLE,
          "the stream belongs to another context than the current one");
  submit(stream, task_of(function->name, arguments, blocks));
  count("kernels_launched");
  finish_launch(stream);
}

}  // namespace

void run_faulty_kernel(CUcontext context, int xid) {
  run_for(kTimeToFault);
  raise_fault(context, xid);
}

void finish_launch(CUstream stream) {
  static const bool blocking = is_switched_on("CUDA_LAUNCH_BLOCKING");
  if (blocking && !stream->capture) synchronize(end_of(stream));
}

}  // namespace gpu

CUfunction simulated_kernel(const char* name) { return new CUfunc_st{name}; }

// The image is not read, so a module has every function that is asked for. As on a real GPU,
// loading waits for all kernels.
CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  return gpu::call(__func__, [&] {
    gpu::synchronize(gpu::current_context());
    *module = new CUmod_st;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return gpu::call(__func__, [&] { delete module; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule /*module*/, const char* name) {
  return gpu::call(__func__, [&] { *function = simulated_kernel(name); });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction /*function*/) {
  *value = attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? gpu::kBlockThreads : 0;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  return gpu::call(__func__, [&] {
    gpu::require(function, CUDA_ERROR_INVALID_VALUE, "the function is null");
    *name = function->name.c_str();
  });
}

CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  return cuFuncGetName(name, reinterpret_cast<CUfunction>(kernel));
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned /*grid_y*/,
                        unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/,
                        unsigned /*block_z*/, unsigned /*shared_bytes*/, CUstream handle,
                        void** arguments, void** /*extra*/) {
  return gpu::call(__func__, [&] { gpu::launch(function, handle, arguments, grid_x); });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** /*extra*/) {
  return gpu::call(__func__, [&] { gpu::launch(function, config->hStream, arguments); });
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned /*grid_x*/, unsigned /*grid_y*/,
                                   unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/,
                                   unsigned /*block_z*/, unsigned /*shared_bytes*/, CUstream handle,
                                   void** arguments) {
  return gpu::call(__func__, [&] { gpu::launch(function, handle, arguments); });
}
