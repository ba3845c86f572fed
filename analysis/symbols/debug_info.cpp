#include "analysis/symbols/debug_info.h"

#include <dwarf.h>

#include <filesystem>
#include <optional>

#include "analysis/symbols/names.h"

namespace ranktrace::analysis {
namespace {

constexpr int kMaxNesting = 256;

struct Unit {
  Dwarf_Die lines;
  Dwarf_Die scopes;  // With -gsplit-dwarf, in another file.
};

std::optional<Unit> find_unit(Dwarf* dwarf, uint64_t address) {
  Unit unit{};
  uint8_t type = 0;
  if (dwarf_addrdie(dwarf, address, &unit.lines) != nullptr &&
      dwarf_haspc(&unit.lines, address) > 0) {
    dwarf_cu_info(unit.lines.cu, nullptr, &type, nullptr, &unit.scopes, nullptr, nullptr, nullptr);
  } else {
    // clang writes no .debug_aranges, so each unit has to be asked.
    Dwarf_CU* next = nullptr;
    do {
      if (dwarf_get_units(dwarf, next, &next, nullptr, &type, &unit.lines, &unit.scopes) != 0)
        return std::nullopt;
    } while (dwarf_haspc(&unit.lines, address) <= 0);
  }
  if (type != DW_UT_skeleton || unit.scopes.addr == nullptr) unit.scopes = unit.lines;
  return unit;
}

bool is_function(Dwarf_Die& die) {
  return dwarf_tag(&die) == DW_TAG_subprogram || dwarf_tag(&die) == DW_TAG_inlined_subroutine;
}

// Appends the functions around the address, innermost first. A lambda or a contained procedure lies
// within a function whose own code does not cover it, so all functions are searched.
bool find_functions(Dwarf_Die& parent, uint64_t address, int depth, std::vector<Dwarf_Die>& found) {
  Dwarf_Die die;
  if (depth > kMaxNesting || dwarf_child(&parent, &die) != 0) return false;
  do {
    const bool covers = dwarf_haspc(&die, address) > 0;
    if (!covers && dwarf_tag(&die) == DW_TAG_inlined_subroutine) continue;
    if (find_functions(die, address, depth + 1, found) || covers) {
      if (covers && is_function(die)) found.push_back(die);
      return true;
    }
  } while (dwarf_siblingof(&die, &die) == 0);
  return false;
}

const char* text_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

uint64_t number_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
  return value;
}

std::string name_of(Dwarf_Die& function) {
  if (const char* linkage = text_attribute(function, DW_AT_linkage_name)) return demangle(linkage);
  const char* plain = text_attribute(function, DW_AT_name);
  return plain == nullptr ? "" : plain;
}

std::string full_path(Unit& unit, const char* file) {
  if (file == nullptr) return {};
  const char* folder = text_attribute(unit.lines, DW_AT_comp_dir);
  return (std::filesystem::path(folder == nullptr ? "" : folder) / file).lexically_normal();
}

}  // namespace

std::vector<Symbol> find_in_debug_info(Dwfl_Module* module, uint64_t address) {
  Dwarf_Addr bias = 0;
  Dwarf* dwarf = dwfl_module_getdwarf(module, &bias);
  auto unit = dwarf == nullptr ? std::nullopt : find_unit(dwarf, address - bias);
  if (!unit) return {};

  std::vector<Symbol> symbols(1);
  if (Dwarf_Line* line = dwarf_getsrc_die(&unit->lines, address - bias)) {
    symbols.back().file = full_path(*unit, dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &symbols.back().line);
  }
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit->lines, &files, nullptr);
  std::vector<Dwarf_Die> functions;
  find_functions(unit->scopes, address - bias, 0, functions);
  for (Dwarf_Die& function : functions) {
    symbols.back().function = name_of(function);
    if (dwarf_tag(&function) != DW_TAG_inlined_subroutine) break;
    symbols.back().is_inlined = true;
    const char* file =
        dwarf_filesrc(files, number_attribute(function, DW_AT_call_file), nullptr, nullptr);
    symbols.push_back({"", full_path(*unit, file),
                       static_cast<int>(number_attribute(function, DW_AT_call_line))});
  }
  return symbols;
}

}  // namespace ranktrace::analysis
