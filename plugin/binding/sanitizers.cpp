// Keeps a job's sanitizer from ending it because of the plugin, whatever options the job gives it.
// The hook runs before a sanitizer's own string functions work.
#include "plugin/binding/sanitizers.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>

#include "plugin/binding/lookup.h"
#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::plugin {
namespace {

using Visit = int (*)(dl_phdr_info* module, size_t size, void* state);
using ListModules = int (*)(Visit visit, void* state);

bool has_started = false;

ListModules real_list_modules() {
  static void* found = nullptr;
  if (found == nullptr) found = system_dlsym()(RTLD_NEXT, "dl_iterate_phdr");
  return reinterpret_cast<ListModules>(found);
}

bool holds(const dl_phdr_info& module, uintptr_t address) {
  for (const auto* segment = module.dlpi_phdr; segment != module.dlpi_phdr + module.dlpi_phnum;
       ++segment) {
    if (segment->p_type == PT_LOAD &&
        address - module.dlpi_addr - segment->p_vaddr < segment->p_memsz)
      return true;
  }
  return false;
}

// As in libasan.so and libclang_rt.asan-x86_64.so.
bool names_address_sanitizer(const char* path) {
  bool is_found = false;
  for (; *path != '\0'; ++path) {
    is_found = *path != '/' &&
               (is_found || (path[0] == 'a' && path[1] == 's' && path[2] == 'a' && path[3] == 'n'));
  }
  return is_found;
}

int is_address_sanitizer_at(dl_phdr_info* module, size_t /*size*/, void* address) {
  return static_cast<int>(holds(*module, reinterpret_cast<uintptr_t>(address)) &&
                          names_address_sanitizer(module->dlpi_name));
}

[[gnu::noinline]] int list_other_modules(Visit visit, void* state) {
  struct Visitor {
    Visit visit;
    void* state;
  } visitor{visit, state};
  const auto unless_ours = [](dl_phdr_info* module, size_t size, void* argument) {
    const auto& outer = *static_cast<Visitor*>(argument);
    return holds(*module, own_code().start) ? 0 : outer.visit(module, size, outer.state);
  };
  return real_list_modules()(unless_ours, &visitor);
}

// ThreadSanitizer sees the plugin's calls of libc, but not the atomic operations between them. So
// those that only touch memory and files go straight to libc.
void hide_calls_from_thread_sanitizer() {
  constexpr std::array<std::string_view, 16> kPlainCalls{
      "mem",  "str",   "bcmp",  "read",    "pread",    "write",    "open",     "close",
      "stat", "lstat", "fstat", "__xstat", "__lxstat", "__fxstat", "realpath", "getcwd"};
  const auto runtime = module_at(global_symbol("__tsan_init"));
  const auto own = module_at(&has_started);
  if (!runtime || !own) return;
  const DynamicTables tables = own->tables();
  for (const auto& relocations : {tables.calls, tables.references}) {
    for (const auto& relocation : relocations) {
      const std::string_view name = tables.name_of(relocation);
      const auto is_its_start = [&](std::string_view start) { return name.starts_with(start); };
      void* real = std::ranges::any_of(kPlainCalls, is_its_start)
                       ? symbol_in("libc.so.6", name.data())
                       : nullptr;
      if (real != nullptr) own->rebind(relocation, reinterpret_cast<uintptr_t>(real));
    }
  }
}

}  // namespace

void prepare_for_sanitizers() {
  real_list_modules();
  has_started = true;
  if (!kIsSanitized) hide_calls_from_thread_sanitizer();
}

RANKTRACE_HOOK int hook_list_modules(Visit visit, void* state) asm("dl_iterate_phdr");

// AddressSanitizer's runtime refuses to start unless it is the first library. The hooks pass every
// call on, so the plugin can be left out of the list that it checks.
int hook_list_modules(Visit visit, void* state) {
  if (!has_started &&
      real_list_modules()(is_address_sanitizer_at, __builtin_return_address(0)) != 0)
    return list_other_modules(visit, state);
  return real_list_modules()(visit, state);  // A tail call: the real one goes by its caller.
}

}  // namespace ranktrace::plugin
