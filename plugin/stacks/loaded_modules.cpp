#include "plugin/stacks/loaded_modules.h"

#include <sys/auxv.h>

#include <algorithm>
#include <array>

#include "common/text.h"

extern "C" __attribute__((visibility("hidden"))) const ElfW(Ehdr) kOwnHeader asm("__ehdr_start");

namespace ranktrace::plugin {
namespace {

template <typename Item>
const Item* at(uintptr_t address) {
  return reinterpret_cast<const Item*>(address);
}

std::span<const ElfW(Phdr)> segments_of(const link_map& link) {
  if (link.l_prev == nullptr) return {at<ElfW(Phdr)>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
  // A library is linked at address 0, so its ELF header lies at its bias.
  const auto* header = at<ElfW(Ehdr)>(link.l_addr);
  if (header == nullptr || header->e_machine != kOwnHeader.e_machine) return {};
  return {at<ElfW(Phdr)>(link.l_addr + header->e_phoff), header->e_phnum};
}

}  // namespace

AddressRange LoadedModule::range() const {
  AddressRange range{UINTPTR_MAX, 0};
  for (const auto& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    range.start = std::min(range.start, bias + segment.p_vaddr);
    range.end = std::max(range.end, bias + segment.p_vaddr + segment.p_memsz);
  }
  return range.end == 0 ? AddressRange{} : range;
}

std::string_view LoadedModule::build_id() const {
  for (const auto& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    const size_t unit = segment.p_align == 8 ? 8 : 4;
    const auto aligned = [&](uintptr_t address) { return (address + unit - 1) / unit * unit; };
    const uintptr_t end = bias + segment.p_vaddr + segment.p_memsz;
    for (uintptr_t next = bias + segment.p_vaddr; next + sizeof(ElfW(Nhdr)) <= end;) {
      const auto* note = at<ElfW(Nhdr)>(next);
      const uintptr_t content = aligned(next + sizeof *note + note->n_namesz);
      if (content + note->n_descsz > end) break;
      const std::string_view owner(at<char>(next + sizeof *note), note->n_namesz);
      if (note->n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU")) {
        return {at<char>(content), note->n_descsz};
      }
      next = aligned(content + note->n_descsz);
    }
  }
  return {};
}

void* LoadedModule::bound_import(std::string_view symbol) const {
  const auto dynamic = std::find_if(segments.begin(), segments.end(), [](const auto& segment) {
    return segment.p_type == PT_DYNAMIC;
  });
  if (dynamic == segments.end()) return nullptr;
  std::array<uintptr_t, DT_JMPREL + 1> values{};
  for (const auto* entry = at<ElfW(Dyn)>(bias + dynamic->p_vaddr); entry->d_tag != 0; ++entry) {
    if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL) values[entry->d_tag] = entry->d_un.d_ptr;
  }
  // glibc has made these addresses absolute.
  const auto* symbols = at<ElfW(Sym)>(values[DT_SYMTAB]);
  const char* names = at<char>(values[DT_STRTAB]);
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const size_t count = values[size] / sizeof(ElfW(Rela));
    for (const auto& relocation : std::span(at<ElfW(Rela)>(values[table]), count)) {
      const size_t index = ELF64_R_SYM(relocation.r_info);
      if (index != 0 && symbol == names + symbols[index].st_name) {
        return *at<void*>(bias + relocation.r_offset);
      }
    }
  }
  return nullptr;
}

std::optional<LoadedModule> module_at(const void* address) {
  std::optional<LoadedModule> found;
  find_module([&](const LoadedModule& module) {
    if (module.range().contains(address)) found = module;
    return found.has_value();
  });
  return found;
}

std::optional<LoadedModule> module_named(std::string_view start) {
  std::optional<LoadedModule> found;
  find_module([&](const LoadedModule& module) {
    if (common::base_name(module.name).starts_with(start)) found = module;
    return found.has_value();
  });
  return found;
}

UnlockedModuleList::UnlockedModuleList() : link_(_r_debug.r_map) {}

std::optional<LoadedModule> UnlockedModuleList::next() {
  if (link_ == nullptr) return std::nullopt;
  const link_map& link = *link_;
  link_ = link.l_next;
  return LoadedModule{link.l_name, link.l_addr, segments_of(link)};
}

}  // namespace ranktrace::plugin
