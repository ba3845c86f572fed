#include "analysis/symbols/frame_pointer.h"

#include <dwarf.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "record/sections.h"

namespace ranktrace::analysis {
namespace {

// By DWARF's numbers.
constexpr int kFramePointer = 6;
constexpr std::array kPushedRegisters{3, 12, 13, 14, 15};

constexpr std::string_view kSetFramePointer = "\x48\x89\xe5";  // mov %rsp, %rbp
constexpr std::string_view kSubtractByte = "\x48\x83\xec";     // sub $n, %rsp
constexpr std::string_view kSubtractWord = "\x48\x81\xec";
constexpr size_t kLongestPrologue = 64;

std::optional<uint64_t> bytes_pushed(Dwfl_Module* module, uint64_t address) {
  Dwarf_Addr bias = 0;
  Dwarf_CFI* table = dwfl_module_eh_cfi(module, &bias);
  Dwarf_Frame* row = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, address - bias, &row) != 0)
    return std::nullopt;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> owner(row, std::free);
  Dwarf_Op* rule = nullptr;
  size_t length = 0;
  if (dwarf_frame_cfa(row, &rule, &length) != 0 || length != 1 || rule->atom != DW_OP_bregx ||
      rule->number != kFramePointer)
    return std::nullopt;
  uint64_t bytes = 0;
  for (const int number : kPushedRegisters) {
    std::array<Dwarf_Op, 3> room{};
    if (dwarf_frame_register(row, number, room.data(), &rule, &length) == 0 && length != 0)
      bytes += 8;
  }
  return bytes;
}

std::string_view code_before(Dwfl_Module* module, Dwarf_Addr address) {
  Dwarf_Addr bias = 0;
  Elf_Scn* section = dwfl_module_address_section(module, &address, &bias);
  const Elf_Data* data = section == nullptr ? nullptr : elf_getdata(section, nullptr);
  if (data == nullptr || data->d_buf == nullptr || address > data->d_size) return {};
  return {static_cast<const char*>(data->d_buf), address};
}

uint64_t bytes_reserved(std::string_view prologue) {
  const size_t at = std::min(prologue.find(kSubtractByte), prologue.find(kSubtractWord));
  if (at == std::string_view::npos) return 0;
  const size_t width = prologue.substr(at).starts_with(kSubtractByte) ? 1 : 4;
  return record::item_from<uint32_t>(prologue.substr(at + kSubtractByte.size(), width));
}

}  // namespace

std::optional<uint64_t> distance_to_frame_pointer(Dwfl* dwfl, uint64_t address) {
  Dwfl_Module* module = dwfl_addrmodule(dwfl, address);
  const auto pushed = module == nullptr ? std::nullopt : bytes_pushed(module, address);
  if (!pushed) return std::nullopt;
  const std::string_view code = code_before(module, address);
  const size_t prologue = code.rfind(kSetFramePointer);
  if (prologue == std::string_view::npos) return std::nullopt;
  return *pushed + bytes_reserved(code.substr(prologue, kLongestPrologue));
}

}  // namespace ranktrace::analysis
