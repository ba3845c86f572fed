// Test double of libcuda: finds its own functions by name.
#include <dlfcn.h>

#include <string_view>

#include "core.h"

namespace gpu {
namespace {

struct Revision {
  std::string_view name;
  int since;
  const char* suffix;
};

// The functions that are here in two versions, with the newer one of each.
constexpr Revision kRevisions[] = {{"cuCtxGetDevice", 13000, "_v2"},
                                   {"cuCtxSynchronize", 13000, "_v2"},
                                   {"cuDeviceGetUuid", 11040, "_v2"},
                                   {"cuEventElapsedTime", 12080, "_v2"},
                                   {"cuStreamGetCaptureInfo", 12030, "_v3"}};

void* own_symbol(const std::string& name) {
  // libc's dlsym, since a preloaded one must not see this lookup.
  static const auto find =
      reinterpret_cast<decltype(&dlsym)>(dlsym(dlopen("libc.so.6", RTLD_NOW), "dlsym"));
  static void* const self = dlopen("libcuda.so.1", RTLD_NOW);
  return find(self, name.c_str());
}

void* entry_point(const std::string& name, int version) {
  for (const Revision& revision : kRevisions) {
    if (revision.name == name && version >= revision.since)
      return own_symbol(name + revision.suffix);
  }
  for (const char* suffix : {"", "_v2", "_v3"}) {
    if (void* function = own_symbol(name + suffix)) return function;
  }
  return nullptr;
}

}  // namespace
}  // namespace gpu

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  if (flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) return CUDA_ERROR_NOT_SUPPORTED;
  *function = gpu::entry_point(name, version);
  if (status)
    *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}
