// NCCL, the CUDA runtime and the driver. No context is made, and no work reaches a GPU.
#include <dlfcn.h>
#include <fmt/format.h>

#include "cli/doctor/checks.h"
#include "cli/doctor/scratch.h"
#include "common/settings.h"

namespace ranktrace::cli::doctor {
namespace {

// False unless the library has that function, and it succeeds.
bool read_number(void* library, const char* function, int& number) {
  const auto read = reinterpret_cast<int (*)(int*)>(dlsym(library, function));
  return read != nullptr && read(&number) == 0;
}

// Empty if it does not load.
std::string describe_nccl(const std::string& name) {
  void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
  int code = 0;
  Dl_info found{};
  if (library == nullptr || !read_number(library, "ncclGetVersion", code) ||
      dladdr(dlsym(library, "ncclGetVersion"), &found) == 0)
    return {};
  const int per_major = code < 10'000 ? 1'000 : 10'000;  // The code grew a digit with 2.9.
  return fmt::format("{}.{}.{}, {}", code / per_major, code % per_major / 100, code % 100,
                     std::filesystem::weakly_canonical(found.dli_fname).native());
}

constexpr std::string_view kWorks = "a driver for CUDA ";

// Empty if there is none.
std::string describe_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return {};
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(library, "cuInit"));
  int version = 0;
  int count = 0;
  const int error = start == nullptr ? -1 : start(0);
  if (error != 0) return fmt::format("the driver's cuInit gives error {}", error);
  if (!read_number(library, "cuDriverGetVersion", version) ||
      !read_number(library, "cuDeviceGetCount", count))
    return "the driver shows no GPU";
  return fmt::format("{}{}.{}, with {} GPU{}", kWorks, version / 1000, version % 1000 / 10, count,
                     count == 1 ? "" : "s");
}

// What ldd says of torch's CUDA library; empty if there is none, or no ldd.
std::string libraries_of_torch(const Python& python, const Scratch& scratch) {
  const std::string library = python.torch_folder + "/lib/libtorch_cuda.so";
  const std::string ldd = locate("ldd");
  if (python.torch_folder.empty() || ldd.empty() || !std::filesystem::exists(library)) return {};
  const Run run = scratch.run({ldd, library});
  return run.succeeded() ? run.output : "";
}

// From a line "libnccl.so.2 => /lib/libnccl.so.2 (0x...)". Empty if there is none.
std::string path_in(std::string_view libraries, std::string_view name) {
  std::string_view line = common::slice(libraries, libraries.find(name));
  line = common::take_field(line, '\n');
  const size_t arrow = line.find("=> /");
  return arrow == std::string_view::npos
             ? ""
             : std::string(common::slice(line, arrow + 3, line.rfind(" (")));
}

Check check_nccl(const std::string& libraries, const Scratch& scratch) {
  if (!libraries.empty() && !common::contains(libraries, "libnccl")) {
    if (common::contains(common::environment("NCCL_PROFILER_PLUGIN"), "ranktrace"))
      return {Health::ok, "NCCL", "torch has no shared one; ranktrace is its profiler plugin"};
    return {Health::warning, "NCCL",
            "torch has no shared one, so only torch's side of an operation is seen",
            "with NCCL 2.27 or later inside torch, set NCCL_PROFILER_PLUGIN=$(ranktrace path)"};
  }
  const std::string of_torch = path_in(libraries, "libnccl");
  const Run run =
      scratch.ask([&] { return describe_nccl(of_torch.empty() ? "libnccl.so.2" : of_torch); });
  if (run.succeeded() && !run.output.empty()) return {Health::ok, "NCCL", run.output};
  return {Health::absent, "NCCL", "no libnccl.so.2 loads here; one that a job brings is traced"};
}

Check check_cuda(const std::string& libraries, const Scratch& scratch) {
  const Run run = scratch.ask(describe_driver);
  if (run.succeeded() && run.output.empty())
    return {Health::absent, "CUDA", "this node has no driver (libcuda.so.1)"};
  if (!run.succeeded() || !run.output.starts_with(kWorks)) {
    return {Health::warning, "CUDA", run.succeeded() ? run.output : "the driver hangs or crashes",
            "on a node with GPUs, look at CUDA_VISIBLE_DEVICES and nvidia-smi"};
  }
  if (!common::is_on(common::setting::kCuda)) {
    return {Health::warning, "CUDA", run.output + "; failed calls and launches are not recorded",
            "unset RANKTRACE_CUDA"};
  }
  if (common::is_on(common::setting::kCupti) || common::contains(libraries, "libcudart"))
    return {Health::ok, "CUDA", run.output};
  return {Health::ok, "CUDA",
          run.output + "; a static runtime, which is nvcc's default, needs RANKTRACE_CUPTI=1"};
}

}  // namespace

Checks check_gpu(const Python& python) {
  const Scratch scratch;
  const std::string libraries = libraries_of_torch(python, scratch);
  return {check_nccl(libraries, scratch), check_cuda(libraries, scratch)};
}

}  // namespace ranktrace::cli::doctor
