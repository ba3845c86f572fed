#include "plugin/binding/routing.h"

#include "common/files.h"
#include "common/hash.h"
#include "common/text.h"
#include "plugin/intern_table.h"
#include "plugin/stacks/module_epoch.h"
#include "plugin/stacks/side_stack.h"

namespace ranktrace::plugin {
namespace {

InternTable routes;
size_t first_modules = 0;

// Inlined, this would make every lookup save the registers that only a search needs.
template <typename Find>
[[gnu::noinline, gnu::cold]] void* find_and_remember(uint64_t key, const Find& find) {
  const common::KeepErrno keep;
  void* found = nullptr;
  on_side_stack([&] { found = find(); });
  if (found != nullptr) routes.set(key, reinterpret_cast<uintptr_t>(found));
  return found;
}

template <typename Find>
void* remembered(uint64_t key, const Find& find) {
  const uint64_t known = routes.find(key);
  return known != 0 ? reinterpret_cast<void*>(known) : find_and_remember(key, find);
}

// The global scope comes first, except that a caller asks for its own CUDA runtime by version.
void* visible_definition(const char* name, const std::optional<LoadedModule>& caller) {
  void* global = next_global_symbol(name);
  const auto provider = global == nullptr ? std::nullopt : module_at(global);
  const bool is_versioned = provider && common::base_name(provider->name).starts_with("libcudart");
  if ((global != nullptr && !is_versioned) || !caller || caller->name.empty()) return global;
  void* local = symbol_in(caller->name.data(), name);
  return local != nullptr ? local : global;
}

// The library that was named in the call of dlopen which loaded this one. All that came with it see
// each other. Nothing for the first modules.
std::optional<LoadedModule> library_opened_for(const LoadedModule& module) {
  std::optional<LoadedModule> loader;
  size_t index = 0;
  find_module([&](const LoadedModule& earlier) {
    if (earlier.segments.data() == module.segments.data()) return true;
    if (index++ >= first_modules && earlier.needs(module)) loader = earlier;
    return loader.has_value();
  });
  if (index < first_modules) return std::nullopt;
  return loader ? library_opened_for(*loader) : module;
}

}  // namespace

void* route(const char* name, const void* caller) {
  const uint64_t function = common::mix(module_epoch(), name);
  return remembered(common::mix(function, caller), [&] {
    const auto module = module_at(caller);
    if (module) rely_on(*module);
    return remembered(common::mix(function + 1, module ? module->bias : 0), [&] {
      void* found = visible_definition(name, module);
      if (found == nullptr) return next_symbol(name);
      symbol_beside(found, name);  // Keeps its library loaded.
      return found;
    });
  });
}

void* sibling_of(const void* function, const char* name) {
  return remembered(common::mix(common::mix(2, name), function), [&] {
    void* found = symbol_beside(function, name);
    return found == nullptr || own_code().contains(found) ? next_symbol(name) : found;
  });
}

bool is_visible_to(const char* name, const std::optional<LoadedModule>& module) {
  if (next_global_symbol(name) != nullptr) return true;
  const auto opened = module ? library_opened_for(*module) : std::nullopt;
  return opened && symbol_in(opened->name.data(), name) != nullptr;
}

void note_first_modules() {
  if (first_modules != 0) return;
  find_module([](const LoadedModule& /*any*/) {
    ++first_modules;
    return false;
  });
}

}  // namespace ranktrace::plugin
