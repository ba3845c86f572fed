// Test double of libcuda: modules and launches. No kernel runs; its name says what it would have
// done.
#include <chrono>

#include "core.h"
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

Task task_of(const std::string& name, void** arguments) {
  const auto says = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (is_nccl_kernel(name)) return nccl_kernel(arguments);
  // Some of torch's own kernels have the words below in their names.
  if (says("_ZN2at")) return says("11spin_kernelE") ? sleep_kernel(arguments) : Task{};
  if (says("illegal")) return faulty_kernel(kXidPageFault);
  if (says("assert")) return faulty_kernel(kXidAssertion);
  return says("slow") ? slow_kernel(kSlowKernelTime) : Task{};
}

void launch(CUfunction function, CUstream handle, void** arguments) {
  CUstream stream = find_stream(handle);
  require(function, CUDA_ERROR_INVALID_HANDLE, "the function is null");
  require(stream->context == current_context(), CUDA_ERROR_INVALID_HANDLE,
          "the stream belongs to another context than the current one");
  submit(stream, task_of(function->name, arguments));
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

// The image is not read, so a module has every function that is asked for.
CUresult cuModuleLoadData(CUmodule* module, const void* /*image*/) {
  return gpu::call(__func__, [&] {
    gpu::current_context();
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

CUresult cuLaunchKernel(CUfunction function, unsigned /*grid_x*/, unsigned /*grid_y*/,
                        unsigned /*grid_z*/, unsigned /*block_x*/, unsigned /*block_y*/,
                        unsigned /*block_z*/, unsigned /*shared_bytes*/, CUstream handle,
                        void** arguments, void** /*extra*/) {
  return gpu::call(__func__, [&] { gpu::launch(function, handle, arguments); });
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
