#include "plugin/binding/lookup.h"

#include <dlfcn.h>

#include "common/files.h"
#include "common/text.h"
#include "plugin/stacks/loaded_modules.h"
#include "plugin/stacks/machine.h"
#include "plugin/stacks/side_stack.h"

// The linker defines both.
extern "C" __attribute__((visibility("hidden"))) const char kImageStart[] asm("__ehdr_start");
extern "C" __attribute__((visibility("hidden"))) const char kCodeEnd[] asm("__etext");

namespace ranktrace::plugin {
namespace {

// Leaves no error behind for the job's next call of dlerror.
void* quiet_symbol(void* scope, const char* name) {
  const common::KeepErrno keep;
  void* address = system_dlsym()(scope, name);
  if (address == nullptr) dlerror();
  return address;
}

// The loader must not be called while it lists modules, so they are fetched one at a time.
bool name_of_module(size_t index, common::Path& name) {
  return find_module([&](const LoadedModule& module) {
    if (index-- != 0) return false;
    name << module.name;
    return true;
  });
}

void* symbol_in_any_library(const char* name) {
  const common::KeepErrno keep;
  for (size_t index = 1;; ++index) {
    common::Path library;
    if (!name_of_module(index, library)) return nullptr;
    if (void* address = symbol_in(library.c_str(), name)) return symbol_beside(address, name);
  }
}

}  // namespace

bool comes_after_us(const void* address) {
  bool is_earlier = false;
  find_module([&](const LoadedModule& module) {
    is_earlier = module.range().contains(address);
    return is_earlier || module.range().contains(kImageStart);
  });
  return !is_earlier;
}

Dlsym system_dlsym() {
  static std::atomic<void*> found = nullptr;
  if (found.load(std::memory_order_relaxed) == nullptr) {
    found.store(dlvsym(RTLD_NEXT, "dlsym", kFirstGlibcVersion), std::memory_order_relaxed);
  }
  return reinterpret_cast<Dlsym>(found.load(std::memory_order_relaxed));
}

void* symbol_in(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) {
    dlerror();
    return nullptr;
  }
  void* address = quiet_symbol(handle, name);
  dlclose(handle);
  // A wrapper that was preloaded before us calls us, so calling it would never end.
  return address == nullptr || !comes_after_us(address) ? nullptr : address;
}

void* global_symbol(const char* name) { return quiet_symbol(RTLD_DEFAULT, name); }

void* next_global_symbol(const char* name) { return quiet_symbol(RTLD_NEXT, name); }

void* next_symbol(const char* name) {
  void* address = nullptr;
  on_side_stack([&] {
    address = next_global_symbol(name);
    if (address == nullptr) address = symbol_in_any_library(name);
  });
  return address;
}

void* symbol_beside(const void* address, const char* name) {
  const common::KeepErrno keep;
  Dl_info library{};
  if (dladdr(address, &library) == 0) return nullptr;
  void* handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) dlerror();
  return handle == nullptr ? nullptr : quiet_symbol(handle, name);
}

AddressRange own_code() {
  return {reinterpret_cast<uintptr_t>(kImageStart), reinterpret_cast<uintptr_t>(kCodeEnd)};
}

}  // namespace ranktrace::plugin
