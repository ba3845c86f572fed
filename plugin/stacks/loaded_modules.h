// The executable and the libraries that are mapped into this process.
#pragma once

#include <link.h>

#include <optional>
#include <span>
#include <string_view>

#include "plugin/binding/lookup.h"

namespace ranktrace::plugin {

// The tables of a module's dynamic section.
struct DynamicTables {
  std::span<const ElfW(Dyn)> entries;
  const ElfW(Sym) * symbols = nullptr;
  const char* names = nullptr;
  std::span<const ElfW(Rela)> calls;       // Of its procedure linkage table.
  std::span<const ElfW(Rela)> references;  // All others, less most of those without a symbol.

  [[nodiscard]] const ElfW(Sym) & symbol_of(const ElfW(Rela) & relocation) const {
    return symbols[ELF64_R_SYM(relocation.r_info)];
  }
  [[nodiscard]] const char* name_of(const ElfW(Rela) & relocation) const {
    return names + symbol_of(relocation).st_name;
  }
};

struct LoadedModule {
  std::string_view name;  // Empty for the executable.
  uintptr_t bias = 0;
  std::span<const ElfW(Phdr)> segments;

  [[nodiscard]] AddressRange range() const;
  [[nodiscard]] std::string_view build_id() const;

  [[nodiscard]] DynamicTables tables() const;
  // Whether it names the other one among the libraries that it needs.
  [[nodiscard]] bool needs(const LoadedModule& other) const;
  // Changes a word that the loader has filled in, also where it has since been protected.
  void rebind(const ElfW(Rela) & relocation, uintptr_t value) const;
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

// In the order of loading, with the executable as 0.
std::optional<LoadedModule> module_number(size_t index);

// The first whose file name starts like this.
std::optional<LoadedModule> module_named(std::string_view start);

// Lists modules without the loader's lock, for a signal handler that is ready for a fault.
class UnlockedModuleList {
 public:
  UnlockedModuleList();
  std::optional<LoadedModule> next();
  std::optional<LoadedModule> find(const void* address);

 private:
  const link_map* link_;
};

}  // namespace ranktrace::plugin
