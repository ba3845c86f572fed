#include "plugin/stacks/loaded_modules.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>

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

DynamicTables LoadedModule::tables() const {
  const auto dynamic = std::ranges::find(segments, PT_DYNAMIC, &ElfW(Phdr)::p_type);
  if (dynamic == segments.end()) return {};
  const auto* first = at<ElfW(Dyn)>(bias + dynamic->p_vaddr);
  const auto* entry = first;
  std::array<uintptr_t, DT_JMPREL + 1> values{};
  size_t relative = 0;
  for (; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag > 0 && entry->d_tag <= DT_JMPREL) values[entry->d_tag] = entry->d_un.d_ptr;
    if (entry->d_tag == DT_RELACOUNT) relative = entry->d_un.d_val;
  }
  // glibc makes these addresses absolute, unless the section is read-only, as the vDSO's is.
  const auto address = [&](int tag) { return values[tag] + (values[tag] < bias ? bias : 0); };
  const auto relocations = [&](int table, int size) {
    return std::span(at<ElfW(Rela)>(address(table)), values[size] / sizeof(ElfW(Rela)));
  };
  const auto references = relocations(DT_RELA, DT_RELASZ);
  return {{first, entry},
          at<ElfW(Sym)>(address(DT_SYMTAB)),
          at<char>(address(DT_STRTAB)),
          relocations(DT_JMPREL, DT_PLTRELSZ),
          references.subspan(std::min(relative, references.size()))};
}

bool LoadedModule::needs(const LoadedModule& other) const {
  const DynamicTables own = tables();
  if (own.names == nullptr) return false;
  return std::ranges::any_of(own.entries, [&](const ElfW(Dyn) & entry) {
    return entry.d_tag == DT_NEEDED &&
           common::base_name(own.names + entry.d_un.d_val) == common::base_name(other.name);
  });
}

void LoadedModule::rebind(const ElfW(Rela) & relocation, uintptr_t value) const {
  const uintptr_t page_size = getauxval(AT_PAGESZ);
  const uintptr_t address = bias + relocation.r_offset;
  const uintptr_t page = address - address % page_size;
  bool is_writable = false;
  bool is_protected = false;
  for (const auto& segment : segments) {
    const uintptr_t end = bias + segment.p_vaddr + segment.p_memsz;
    if (address < bias + segment.p_vaddr || address >= end) continue;
    if (segment.p_type == PT_LOAD) is_writable = (segment.p_flags & PF_W) != 0;
    // The loader protects whole pages only.
    if (segment.p_type == PT_GNU_RELRO) is_protected = page + page_size <= end;
  }
  const auto protect = [&](int rights) {
    return !is_protected || mprotect(reinterpret_cast<void*>(page), page_size, rights) == 0;
  };
  if (!is_writable || !protect(PROT_READ | PROT_WRITE)) return;
  std::memcpy(reinterpret_cast<void*>(address), &value, sizeof value);
  protect(PROT_READ);
}

void* LoadedModule::bound_import(std::string_view symbol) const {
  const DynamicTables own = tables();
  if (own.symbols == nullptr) return nullptr;
  for (const auto& relocations : {own.calls, own.references}) {
    for (const auto& relocation : relocations) {
      if (symbol == own.name_of(relocation)) return *at<void*>(bias + relocation.r_offset);
    }
  }
  return nullptr;
}

std::optional<LoadedModule> module_at(const void* address) {
  std::optional<LoadedModule> found;
  find_module([&](const LoadedModule& module) {
    if (module.bias <= reinterpret_cast<uintptr_t>(address) && module.range().contains(address))
      found = module;
    return found.has_value();
  });
  return found;
}

std::optional<LoadedModule> module_number(size_t index) {
  std::optional<LoadedModule> found;
  find_module([&](const LoadedModule& module) {
    if (index-- == 0) found = module;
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

std::optional<LoadedModule> UnlockedModuleList::find(const void* address) {
  auto module = next();
  while (module && !module->range().contains(address)) module = next();
  return module;
}

std::optional<LoadedModule> UnlockedModuleList::next() {
  if (link_ == nullptr) return std::nullopt;
  const link_map& link = *link_;
  link_ = link.l_next;
  return LoadedModule{link.l_name, link.l_addr, segments_of(link)};
}

}  // namespace ranktrace::plugin
