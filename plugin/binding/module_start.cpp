// The start-up code that compilers put in every executable and library calls `__gmon_start__`, if
// anything defines it: after the module has been bound, and before its constructors run. That is
// the moment to take back the weak references that only the plugin's hooks have satisfied.
#include "plugin/binding/module_start.h"

#include <cstring>

#include "common/files.h"
#include "plugin/binding/routing.h"
#include "plugin/binding/sanitizers.h"
#include "plugin/stacks/machine.h"
#include "plugin/stacks/module_epoch.h"
#include "plugin/stacks/side_stack.h"

namespace ranktrace::plugin {

RANKTRACE_HOOK void hook_module_start() asm("__gmon_start__");

namespace {

bool may_run = !kIsSanitized;  // A sanitizer's own libraries start before it does.

bool is_weak_reference_to_hook(const LoadedModule& module, const DynamicTables& tables,
                               const ElfW(Rela) & relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  if (type != kAddressInTable && type != kAddressInData) return false;
  void* bound = nullptr;
  std::memcpy(&bound, reinterpret_cast<const void*>(module.bias + relocation.r_offset),
              sizeof bound);
  if (!own_code().contains(bound)) return false;
  const ElfW(Sym)& symbol = tables.symbol_of(relocation);
  return ELF64_ST_BIND(symbol.st_info) == STB_WEAK && symbol.st_shndx == SHN_UNDEF &&
         std::strcmp(tables.name_of(relocation), "__gmon_start__") != 0;
}

void take_back_weak_references(const LoadedModule& module) {
  const DynamicTables tables = module.tables();
  for (const auto& relocation : tables.references) {
    if (is_weak_reference_to_hook(module, tables, relocation) &&
        !is_visible_to(tables.name_of(relocation), module))
      module.rebind(relocation, relocation.r_addend);
  }
}

}  // namespace

void look_at_first_modules() {
  may_run = true;
  note_first_modules();
  for (size_t index = 0; const auto module = module_number(index); ++index)
    take_back_weak_references(*module);
}

void hook_module_start() {
  if (!may_run) return;
  const common::KeepErrno keep;
  on_side_stack([caller = __builtin_return_address(0)] {
    note_first_modules();
    if (const auto module = module_at(caller)) {
      note_loaded(*module);
      take_back_weak_references(*module);
    }
  });
}

}  // namespace ranktrace::plugin
