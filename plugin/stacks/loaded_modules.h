// The executable and the libraries that are mapped into this process.
#pragma once

#include <link.h>

#include <optional>
#include <span>
#include <string_view>

#include "plugin/binding/lookup.h"

namespace ranktrace::plugin {

struct LoadedModule {
  std::string_view name;  // Empty for the executable.
  uintptr_t bias = 0;
  std::span<const ElfW(Phdr)> segments;

  [[nodiscard]] AddressRange range() const;
  [[nodiscard]] std::string_view build_id() const;

  // What the loader bound this module's import `symbol` to; null if it has no such import.
  [[nodiscard]] void* bound_import(std::string_view symbol) const;
};

// Calls `accept` on each module until it returns true. Holds the loader's list lock meanwhile.
template <typename Accept>
bool find_module(Accept accept) {
  const auto step = [](dl_phdr_info* info, size_t /*size*/, void* state) {
    const LoadedModule module{
        info->dlpi_name, info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}};
    return (*static_cast<Accept*>(state))(module) ? 1 : 0;
  };
  return dl_iterate_phdr(step, &accept) != 0;
}

std::optional<LoadedModule> module_at(const void* address);

// The first whose file name starts like this.
std::optional<LoadedModule> module_named(std::string_view start);

// Lists modules without the loader's lock, for a signal handler that is ready for a fault.
class UnlockedModuleList {
 public:
  UnlockedModuleList();
  std::optional<LoadedModule> next();

 private:
  const link_map* link_;
};

}  // namespace ranktrace::plugin
