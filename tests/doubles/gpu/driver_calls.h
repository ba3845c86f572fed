// How the other doubles call the driver. Like the real libraries, they open it on first use and ask
// cuGetProcAddress, so a preloaded hook of a driver function never sees their calls.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include "machine.h"

namespace gpu {

inline void* driver_function(const char* name) {
  // The newest version whose functions have the signatures that cuda.h gives their plain names.
  constexpr int kVersion = 12030;
  static const auto find = [] {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) die("libcuda.so.1 is not on LD_LIBRARY_PATH");
    return reinterpret_cast<decltype(&cuGetProcAddress)>(dlsym(driver, "cuGetProcAddress_v2"));
  }();
  void* function = nullptr;
  find(name, &function, kVersion, CU_GET_PROC_ADDRESS_DEFAULT, nullptr);
  if (!function) die(std::string("libcuda.so.1 lacks ") + name);
  return function;
}

}  // namespace gpu

#define DRIVER(name)                                              \
  ([] {                                                           \
    static void* const entry_point = gpu::driver_function(#name); \
    return reinterpret_cast<decltype(&name)>(entry_point);        \
  }())
