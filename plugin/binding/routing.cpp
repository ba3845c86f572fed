#include "plugin/binding/routing.h"

#include "common/files.h"
#include "common/hash.h"
#include "common/text.h"
#include "plugin/intern_table.h"
#include "plugin/stacks/loaded_modules.h"

namespace ranktrace::plugin {
namespace {

InternTable routes;

// Inlined, this would make every lookup save the registers that only a search needs.
template <typename Find>
[[gnu::noinline, gnu::cold]] void* find_and_remember(uint64_t key, const Find& find) {
  const common::KeepErrno keep;
  void* found = find();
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

}  // namespace

void* route(const char* name, const void* caller) {
  const uint64_t function = common::mix(0, name);
  return remembered(common::mix(function, caller), [&] {
    const auto module = module_at(caller);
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

bool is_visible_to(const char* name, const void* caller) {
  return visible_definition(name, module_at(caller)) != nullptr;
}

}  // namespace ranktrace::plugin
