#include "analysis/symbols/symbol_table.h"

#include <algorithm>
#include <bitset>

namespace ranktrace::analysis {
namespace {

// Of a function's aliases, the public one is the name that users know.
int rank_of(const char* name, const GElf_Sym& symbol) {
  return (name[0] != '_' || name[1] == 'Z' ? 2 : 0) +
         (GELF_ST_BIND(symbol.st_info) != STB_LOCAL ? 1 : 0);
}

class Search {
 public:
  explicit Search(std::span<const uint64_t> addresses)
      : addresses_(addresses), names_(addresses.size()), ranks_(addresses.size(), -1) {
    for (const uint64_t address : addresses) {
      near_an_address_.set(block_of(address)).set(block_of(address - kBlockSize));
    }
  }

  // `name_of` is called only for a function that holds one of the addresses.
  template <typename NameOf>
  void consider(const GElf_Sym& symbol, uint64_t start, NameOf name_of) {
    if (symbol.st_size <= kBlockSize && !near_an_address_[block_of(start)]) return;
    if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC) return;
    for (auto at = std::lower_bound(addresses_.begin(), addresses_.end(), start);
         at != addresses_.end() && *at - start < symbol.st_size; ++at) {
      const size_t slot = at - addresses_.begin();
      const char* name = name_of();
      if (name == nullptr || rank_of(name, symbol) <= ranks_[slot]) continue;
      ranks_[slot] = rank_of(name, symbol);
      names_[slot] = name;
    }
  }

  [[nodiscard]] const std::vector<const char*>& names() const { return names_; }

 private:
  static constexpr uint64_t kBlockSize = 1 << 16;
  static constexpr size_t kBlocks = 1 << 14;

  static size_t block_of(uint64_t address) { return address / kBlockSize % kBlocks; }

  std::span<const uint64_t> addresses_;
  std::vector<const char*> names_;
  std::vector<int> ranks_;
  // A small function can hold an address only if it starts in that block or the one before.
  std::bitset<kBlocks> near_an_address_;
};

// Reads the file's own full table in place, many times faster than libdwfl's call for each symbol.
// False if it has none.
bool search_own_table(Dwfl_Module* module, Search& search) {
  GElf_Addr bias = 0;
  Elf* elf = dwfl_module_getelf(module, &bias);
  if (elf == nullptr || gelf_getclass(elf) != ELFCLASS64) return false;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    const Elf64_Shdr* header = elf64_getshdr(section);
    if (header == nullptr || header->sh_type != SHT_SYMTAB) continue;
    const Elf_Data* data = elf_getdata(section, nullptr);
    if (data == nullptr || data->d_type != ELF_T_SYM) return false;
    const auto* symbols = static_cast<const Elf64_Sym*>(data->d_buf);
    for (const Elf64_Sym& symbol : std::span(symbols, data->d_size / sizeof(Elf64_Sym))) {
      search.consider(symbol, symbol.st_value + bias,
                      [&] { return elf_strptr(elf, header->sh_link, symbol.st_name); });
    }
    return true;
  }
  return false;
}

// libdwfl also finds the table of a separate debug file, or else the exported symbols.
void search_any_table(Dwfl_Module* module, Search& search) {
  const int count = dwfl_module_getsymtab(module);
  for (int index = 1; index < count; ++index) {
    GElf_Sym symbol{};
    GElf_Addr start = 0;
    const char* name =
        dwfl_module_getsym_info(module, index, &symbol, &start, nullptr, nullptr, nullptr);
    search.consider(symbol, start, [&] { return name; });
  }
}

}  // namespace

std::vector<const char*> names_at(Dwfl_Module* module, std::span<const uint64_t> addresses) {
  Search search(addresses);
  if (!search_own_table(module, search)) search_any_table(module, search);
  return search.names();
}

}  // namespace ranktrace::analysis
